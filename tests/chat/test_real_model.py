"""Tools and schemas against the real embedded model."""

from pydantic import BaseModel

from nbllm import Chat


class Order(BaseModel):
    item: str
    quantity: int


def test_a_real_tool_call(local_model):
    asked = []

    def get_weather(city: str):
        """Get the weather in a city."""
        asked.append(city)
        return "Sunny, 21 degrees."

    chat = Chat(local_model, tools=[get_weather], auto_execute_tools=True, temperature=0)
    reply = chat.chat("What is the weather in Paris? Call the get_weather tool.", max_tool_turns=1)
    assert asked == ["Paris"]
    assert "21" in reply.content
    assert "<" not in reply.content
    assert [message.role for message in reply.messages[:4]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


def test_a_real_answer_that_fits_a_schema(local_model):
    chat = Chat(local_model, temperature=0)
    reply = chat.chat("Extract the order: please send 12 microscopes.", response_model=Order)
    assert reply.parsed.quantity == 12
