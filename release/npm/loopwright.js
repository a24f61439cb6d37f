#!/usr/bin/env node
// Starts the binary for this machine, which npm has installed as an optional dependency.
"use strict";

const { spawn } = require("node:child_process");
const { closeSync, openSync } = require("node:fs");
const { constants } = require("node:os");

const isWindows = process.platform === "win32";

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`loopwright: ${message}`);
  process.exit(2);
}

function findBinary() {
  const name = `@loopwright/${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/${isWindows ? "loopwright.exe" : "loopwright"}`);
  } catch {
    return fail(`the package ${name} is missing; install again without --omit=optional, or build from the source`);
  }
}

function hasTerminal() {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {string} binary
 * @param {string[]} words
 */
function runAsChild(binary, words) {
  const child = spawn(binary, words, { stdio: "inherit" });
  // A terminal sends Ctrl-C to the child itself, and a second one would end it with no clean-up.
  process.on("SIGINT", () => isWindows || hasTerminal() || child.kill("SIGINT"));
  process.on("SIGTERM", () => child.kill("SIGTERM"));
  process.on("SIGHUP", () => child.kill("SIGHUP"));
  child.on("error", (error) => fail(`cannot start ${binary}: ${error.message}`));
  child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
}

const binary = findBinary();
const words = process.argv.slice(2);
// From Node 22.15 on, the binary can take this process's place, with its id and its signals.
if (process.execve && !isWindows) {
  process.execve(binary, [binary, ...words], process.env);
} else {
  runAsChild(binary, words);
}
