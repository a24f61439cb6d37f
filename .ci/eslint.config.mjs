import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { ignores: ["release/**"], languageOptions: { globals: globals.browser } },
  { files: ["release/**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
