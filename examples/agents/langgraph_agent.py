"""An agent in LangGraph, whose tools run through `view.call`.

pip install langgraph langchain-openai
tausweep run --domain hotel --model mock/reference --agent examples/agents/langgraph_agent.py:agent
"""

from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tausweep import AgentView


def build(model: ChatOpenAI, tools: list[StructuredTool]) -> CompiledStateGraph:
    """This stands for the graph that you ship. It knows nothing of tausweep."""
    bound = model.bind_tools(tools)

    async def think(state: MessagesState) -> dict[str, object]:
        return {"messages": [await bound.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", tools_condition).compile()


async def agent(view: AgentView) -> str:
    def tool(name: str, description: str, parameters: dict[str, object]) -> StructuredTool:
        async def run(**arguments: object) -> str:
            return await view.call(name, arguments)

        return StructuredTool(
            name=name, description=description, args_schema=parameters, coroutine=run
        )

    if not view.memory:
        model = ChatOpenAI(model=view.model_name, base_url=view.base_url, api_key=view.api_key)
        view.memory["graph"] = build(model, [tool(**each["function"]) for each in view.tools])
    history = [*view.memory.get("history", [("system", view.policy)]), view.messages[-1].text]
    view.memory["history"] = (await view.memory["graph"].ainvoke({"messages": history}))["messages"]
    return view.memory["history"][-1].text
