"""The graphs that langgraph.json serves. The server supplies the checkpointer.

`HOWSURE_MODEL` names the model, which is otherwise the embedded one.
"""

import os

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

from howsure import ConfidenceMiddleware, create_estimator, create_gate
from howsure.local import LocalChatModel

name = os.environ.get("HOWSURE_MODEL", "local")
model = LocalChatModel() if name == "local" else init_chat_model(name)

gate = create_gate(create_estimator(model), threshold=0.8)
agent = create_agent(
    model, system_prompt="Answer briefly.", middleware=[ConfidenceMiddleware(threshold=0.8)]
)
