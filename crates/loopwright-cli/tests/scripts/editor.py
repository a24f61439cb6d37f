"""An editor on the official Python ACP client: a task with an approval, a cancel, and loading the run again."""

import asyncio
import os
import sys

import acp
from acp.schema import RequestPermissionResponse, TextContentBlock


class Editor:
    def __init__(self):
        self.updates, self.questions = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update.model_dump(by_alias=True, exclude_none=True))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call.title)
        once = next(option for option in options if option.kind == "allow_once")
        return RequestPermissionResponse(outcome={"outcome": "selected", "optionId": once.option_id})

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def words(self, kind):
        return "".join(update["content"]["text"] for update in self.of(kind))


def words(text):
    return TextContentBlock(type="text", text=text)


def start(editor):
    return acp.spawn_agent_process(editor, *sys.argv[1:], env=dict(os.environ))


async def main():
    async with start(editor := Editor()) as (agent, _):
        assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
        opened = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
        session = opened.session_id
        assert [option.category for option in opened.config_options] == ["mode", "model", "thought_level"]
        picked = await agent.set_config_option(config_id="effort", session_id=session, value="high")
        assert picked.config_options[2].current_value == "high"
        assert (await agent.prompt(session_id=session, prompt=[words("Write it.")])).stop_reason == "end_turn"
        assert len(editor.questions) == 1 and editor.words("agent_message_chunk") == "Written.", editor.updates
        assert editor.of("plan")[0]["entries"][0]["content"] == "Write"
        assert "compact" in [it["name"] for it in editor.of("available_commands_update")[0]["availableCommands"]]
        contents = [part for update in editor.of("tool_call_update") for part in update.get("content", [])]
        assert [part["newText"] for part in contents if part["type"] == "diff"][-1] == "alpha\n", contents

        turn = asyncio.create_task(agent.prompt(session_id=session, prompt=[words("Wait.")]))
        while not os.path.exists("started"):
            await asyncio.sleep(0.05)
        await agent.cancel(session_id=session)
        assert (await turn).stop_reason == "cancelled"

    async with start(editor := Editor()) as (agent, _):
        await agent.initialize(protocol_version=1)
        await agent.load_session(cwd=os.getcwd(), session_id=session, mcp_servers=[])
        assert (await agent.prompt(session_id=session, prompt=[words("More.")])).stop_reason == "end_turn"
        assert editor.words("user_message_chunk") == "Write it.Wait.", editor.updates
        assert editor.words("agent_message_chunk") == "Written.Again."


asyncio.run(asyncio.wait_for(main(), 60))
