r"""An agent in the OpenAI Agents SDK, which finds its tools over MCP.

pip install 'tausweep[agents]' openai-agents
tausweep run --domain hotel --model mock/reference \
    --agent examples/agents/openai_agents_sdk.py:agent
"""

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

from tausweep import AgentView

set_tracing_disabled(True)


async def agent(view: AgentView) -> str:
    tools = MCPServerStreamableHttp({"url": view.mcp_url}, True, client_session_timeout_seconds=600)
    async with tools, AsyncOpenAI(base_url=view.base_url, api_key=view.api_key) as client:
        model = OpenAIChatCompletionsModel(view.model_name, client)
        support = Agent("support", instructions=view.policy, model=model, mcp_servers=[tools])
        heard = {"role": "user", "content": view.messages[-1].text}
        result = await Runner.run(support, [*view.memory.get("items", []), heard], max_turns=200)
    view.memory["items"] = result.to_input_list()
    return result.final_output
