"""The real starter, which also shows that its conversion and our template are right."""

import json

from tests.local.driver import post, serve

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the weather in a city.", "parameters": CITY}


def test_the_starter_answers_calls_a_tool_and_keeps_to_a_schema(local_model):
    def ask(prompt, **options):
        return post(serve(""), prompt, temperature=0, **options).json()["choices"][0]["message"]

    assert "Paris" in ask("What is the capital of France?")["content"]

    tools = [{"type": "function", "function": WEATHER}]
    [call] = ask("What is the weather in Paris?", tools=tools)["tool_calls"]
    assert call["function"]["name"] == "get_weather"
    assert json.loads(call["function"]["arguments"]) == {"city": "Paris"}

    schema = {"type": "json_schema", "json_schema": {"name": "place", "schema": CITY}}
    answer = ask("I live in Oslo. Give my city as JSON.", response_format=schema)
    assert json.loads(answer["content"]) == {"city": "Oslo"}
