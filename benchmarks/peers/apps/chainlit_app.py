"""A Chainlit chat with sign-in, stored threads and streamed replies. It runs in Chainlit's environment."""

import os

import chainlit as cl
from chainlit.data.sql_alchemy import SQLAlchemyDataLayer
from chainlit.types import ThreadDict
from openai import AsyncOpenAI

model = AsyncOpenAI()


@cl.data_layer
def data_layer() -> SQLAlchemyDataLayer:
    # The layer drops a message whose write has waited out SQLite's usual 5 s for the lock.
    url = f"sqlite+aiosqlite:///{os.environ['CHAT_DATABASE']}"
    return SQLAlchemyDataLayer(url, connect_args={"timeout": 60})


@cl.password_auth_callback
async def sign_in(name: str, password: str) -> cl.User | None:
    return cl.User(identifier=name) if password == os.environ["CHAT_PASSWORD"] else None


@cl.on_chat_resume
async def resume(thread: ThreadDict) -> None:
    """Chainlit resumes threads only if this hook exists. It refills `chat_context` itself."""


@cl.on_message
async def answer(message: cl.Message) -> None:
    history, reply = cl.chat_context.to_openai(), cl.Message(content="")
    async for chunk in await model.chat.completions.create(model="paced", messages=history, stream=True):
        await reply.stream_token(chunk.choices[0].delta.content or "")
    await reply.send()
