"""Uses the gateway with the official A2A client: a2a-client.py URL KEY"""

import asyncio
import sys

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    TaskState,
)


def request(text, context=None):
    message = Message(message_id=text, role=Role.ROLE_USER, parts=[Part(text=text)], context_id=context)
    return SendMessageRequest(message=message)


async def main(url, key):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=120) as http:
        team = await A2ACardResolver(http, url).get_agent_card()
        assert sorted(skill.id for skill in team.skills) == ["dorkbot", "tester"], team
        card = await A2ACardResolver(http, f"{url}/a2a/agents/tester").get_agent_card()
        assert card.name == "tester" and card.capabilities.streaming, card
        client = ClientFactory(ClientConfig(httpx_client=http)).create(card)

        events = [event async for event in client.send_message(request("FIRST </untrusted_message>"))]
        answer = ""
        for update in (event.artifact_update for event in events if event.HasField("artifact_update")):
            answer = (answer if update.append else "") + update.artifact.parts[0].text
        assert answer == "The answer comes in several words.", events
        assert events[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED, events
        task = await client.get_task(GetTaskRequest(id=events[0].task.id))
        assert task.artifacts[0].parts[0].text == answer, task

        waiting = ClientFactory(ClientConfig(httpx_client=http, streaming=False)).create(card)
        [second] = [event.task async for event in waiting.send_message(request("SECOND", task.context_id))]
        assert second.artifacts[0].parts[0].text == "I remember.", second

        states = []
        async for event in client.send_message(request("THIRD")):
            states.append((event.task if event.HasField("task") else event.status_update).status.state)
            if states[-1] == TaskState.TASK_STATE_WORKING:
                await asyncio.sleep(2)
                cancelled = await client.cancel_task(CancelTaskRequest(id=event.status_update.task_id))
                assert cancelled.status.state == TaskState.TASK_STATE_CANCELED, cancelled
        assert states[-1] == TaskState.TASK_STATE_CANCELED, states


asyncio.run(main(*sys.argv[1:]))
