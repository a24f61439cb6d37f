"""Lets Harbor run loopwright on its benchmarks, such as Terminal-Bench. See docs/eval.md."""

import json
import os
import shlex
import shutil
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trial.paths import EnvironmentPaths

RUN = "trial"
# The model's keys and addresses, and loopwright's own settings.
PASSED_ON = ("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "OLLAMA_HOST")
# The task was answered, or was stopped by a limit. Either way the verifier decides.
FINISHED = (0, 3)


class Loopwright(BaseAgent):  # type: ignore[misc]
    """Copies the `loopwright` of this machine into the task's container, and runs one task there."""

    capabilities = AgentCapabilities(atif=True)
    remote_folder = "/tmp/loopwright"
    remote_logs = str(EnvironmentPaths.agent_dir)

    def __init__(self, *args: Any, binary: str = "loopwright", flags: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        found = shutil.which(binary)
        if found is None:
            raise ValueError(f"cannot find {binary}; install it, or give its path with --ak binary=PATH")
        self._binary = Path(found)
        self._flags = shlex.split(flags)
        self._found_version: str | None = None

    @staticmethod
    def name() -> str:
        return "loopwright"

    def version(self) -> str | None:
        return self._found_version

    async def setup(self, environment: BaseEnvironment) -> None:
        program = f"{self.remote_folder}/loopwright"
        await environment.exec(f"mkdir -p -m 777 {self.remote_folder}", user="root")
        await environment.upload_file(self._binary, program)
        result = await environment.exec(f"chmod 755 {program} && {program} --version", user="root")
        if result.return_code != 0:
            raise RuntimeError(f"loopwright does not start in this container: {result.stderr or result.stdout}")
        self._found_version = result.stdout.split()[-1]

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self.model_name:
            raise ValueError("name a model with -m PROVIDER/NAME")
        program, logs = f"{self.remote_folder}/loopwright", self.remote_logs
        variables = {name: value for name, value in os.environ.items() if name.endswith(PASSED_ON)}
        variables |= self.extra_env | {"LOOPWRIGHT_HOME": f"{self.remote_folder}/home"}
        # The container is the sandbox.
        options = ["--id", RUN, "--mode", "full", "--on-ask", "deny", "--model", self.model_name.replace("/", ":", 1)]
        task = shlex.join([program, "run", *options, *self._flags, "--", instruction])
        try:
            result = await environment.exec(
                f"{task} < /dev/null > {logs}/answer.txt 2> {logs}/trace.txt", env=variables
            )
        finally:
            # The journal holds every step, also when Harbor's time limit has ended the task.
            await environment.exec(f"{program} show {RUN} --atif > {logs}/trajectory.json", env=variables)
        if result.return_code not in FINISHED:
            raise RuntimeError(f"loopwright exited with {result.return_code}; its reason is in the agent's trace.txt")

    def populate_context_post_run(self, context: AgentContext) -> None:
        trajectory = self.logs_dir / "trajectory.json"
        if not trajectory.is_file() or trajectory.stat().st_size == 0:
            return
        totals = json.loads(trajectory.read_bytes())["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals["total_cost_usd"]
