"""Runs the Harbor adapter with this machine in place of a container, and has Harbor validate the trajectory.

Arguments: the binary, and a scratch folder. It prints the totals that Harbor would record.
"""

import asyncio
import shutil
import sys
from os import environ
from pathlib import Path
from subprocess import PIPE

from harbor.agents.factory import AgentFactory
from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext
from harbor.utils.trajectory_validator import TrajectoryValidator

sys.path.insert(0, str(Path(__file__).parents[4] / "evals" / "harbor"))


class ThisMachine:
    async def exec(self, command, env=None, user=None):
        shell = await asyncio.create_subprocess_shell(command, env=environ | (env or {}), stdout=PIPE, stderr=PIPE)
        out, err = await shell.communicate()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=shell.returncode)

    async def upload_file(self, source, target):
        shutil.copy(source, target)


async def main(binary, scratch):
    logs = Path(scratch)
    agent = AgentFactory.create_agent_from_import_path(
        "loopwright_agent:Loopwright", logs_dir=logs, model_name="openai-chat/mock", binary=binary
    )
    agent.remote_folder, agent.remote_logs = f"{scratch}/installed", scratch
    context = AgentContext()
    await agent.setup(ThisMachine())
    await agent.run("--it's a task", ThisMachine(), context)
    agent.populate_context_post_run(context)
    validator = TrajectoryValidator()
    assert validator.validate(logs / "trajectory.json"), validator.get_errors()
    print(context.model_dump_json())


asyncio.run(main(*sys.argv[1:]))
