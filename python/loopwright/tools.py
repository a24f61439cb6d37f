"""The built-in tools, for `Agent(tools=…)`. They work in the agent's workspace, and `bash` in the sandbox."""

from __future__ import annotations

from . import _native
from ._json import dumps
from ._model import Model, as_model
from ._tool import Tool
from .errors import UsageError


def _built_in(which: object) -> dict[str, Tool]:
    return {name: Tool._of(name, tool) for name, tool in _native.Tool.built_in(dumps(which))}


_standard = _built_in("standard")

standard = tuple(_standard.values())
"""The shell, the file tools, `calculate`, `get_current_date` and `update_plan`."""
small = tuple(_built_in("small").values())
"""The same for a small model: fewer arguments, and no line numbers for it to copy into an edit."""

bash = _standard["bash"]
read_file = _standard["read_file"]
write_file = _standard["write_file"]
edit_file = _standard["edit_file"]
list_files = _standard["list_files"]
search_files = _standard["search_files"]
calculate = _standard["calculate"]
get_current_date = _standard["get_current_date"]
update_plan = _standard["update_plan"]
ask_user = _built_in("ask_user")["ask_user"]
web_fetch = _built_in("web_fetch")["web_fetch"]
get_weather = _built_in("get_weather")["get_weather"]


def web_search(*, brave_key: str | None = None, tavily_key: str | None = None, searxng_url: str | None = None) -> Tool:
    """Searches the web through one of three services."""
    services = {"brave": brave_key, "tavily": tavily_key, "searxng": searxng_url}
    given = {service: value for service, value in services.items() if value}
    if len(given) != 1:
        raise UsageError("give one of brave_key, tavily_key and searxng_url")
    return _built_in(given)["web_search"]


def ask_cloud_expert(model: str | Model) -> Tool:
    """Lets a small model put a hard question to a strong one, which sees nothing else."""
    expert = as_model(model)
    return Tool._of("ask_cloud_expert", _native.Tool.expert(expert._native), keeps=expert)
