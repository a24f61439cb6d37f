"""A support service. A refund waits for a colleague, across restarts and on any worker.

    pip install fastapi uvicorn
    LOOPWRIGHT_MODEL=MODEL JOURNAL=runs/ uvicorn service:app

For several machines, make JOURNAL a postgres:// address. The two headers stand in for your own sign-in.
"""

import os
from dataclasses import dataclass
from typing import Annotated

from fastapi import Body, FastAPI, Header, Request
from fastapi.responses import JSONResponse, StreamingResponse

import loopwright
from loopwright import Agent, ClientStream, Question, RunContext

Signed = Annotated[str, Header()]


@dataclass
class Customer:
    id: str


agent = Agent(
    instructions="You are a shop's support. Be brief.",
    deps_type=Customer,
    journal=os.environ.get("JOURNAL", "runs/"),
    on_tool_error="hide",
)
app = FastAPI()


@agent.tool(irreversible=True, idempotent=True, requires_approval="Refund {dollars} dollars?")
async def refund(ctx: RunContext[Customer], dollars: int) -> str:
    """Refund the customer."""
    # A payment service that is given this key pays once, even if a crash has the call run again.
    print(f"paying {ctx.deps.id} ${dollars} under the key {ctx.idempotency_key}")
    return "Refunded."


@app.post("/messages")
async def send(customer: Signed, text: Annotated[str, Body(embed=True)]) -> StreamingResponse:
    task = agent.conversation(customer, deps=Customer(customer)).start(text, wait_for_turn=30)
    await task.started()
    return StreamingResponse(task.for_client().sse(), headers=ClientStream.HEADERS)


@app.get("/approvals")
async def waiting(colleague: Signed) -> list[Question]:
    return await agent.journal.waiting()


@app.post("/approvals/{run_id}/{question}")
async def approve(colleague: Signed, run_id: str, question: str) -> dict[str, str]:
    task = agent.conversation(run_id, deps=Customer(run_id)).approve(question, by=colleague)
    result = await task
    return {"status": result.status, "text": result.text}


@app.exception_handler(loopwright.Error)
async def explain(_: Request, error: loopwright.Error) -> JSONResponse:
    codes = {loopwright.UsageError: 400, loopwright.NoSuchRunError: 404, loopwright.StaleError: 409}
    return JSONResponse({"error": type(error).__name__}, codes.get(type(error), 503))
