"""The official openai client against `dllama serve` on two nodes. tools/test-clients runs it."""

import json
import math
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import openai
import pydantic
from nodes import BUILD, two_nodes

KEY = "a-key-for-tests"
HUB_IS_OUT_OF_REACH = ("cannot reach", "HTTP ", "not cached", "to resume")

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {"city": {"enum": ["Paris", "Oslo"]}, "metric": {"type": "boolean"}},
            "required": ["city", "metric"],
            "additionalProperties": False,
        },
    },
}


class Place(pydantic.BaseModel):  # type: ignore[misc, unused-ignore]  # mypy may run without pydantic
    city: Literal["Paris", "Oslo"]
    is_capital: bool


class RandomModel(unittest.TestCase):
    """What holds for any model."""

    folder: Path
    client: Any

    @classmethod
    def model_flags(cls) -> list[str]:
        subprocess.run([BUILD / "tests/write_random_model", "tiny", cls.folder / "tiny"], check=True)
        return ["--model", str(cls.folder / "tiny.gguf"), "--chat-template", "llama3"]

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        try:
            site = cls.enterClassContext(two_nodes(*cls.model_flags(), "--max-seq-len", "2048", "--api-key", KEY))
        except RuntimeError as failure:
            if cls is not RandomModel and any(sign in str(failure) for sign in HUB_IS_OUT_OF_REACH):
                raise unittest.SkipTest(f"the model hub is out of reach: {failure}") from failure
            raise
        address = site.server.address
        direct = openai.DefaultHttpxClient(trust_env=False)
        cls.client = openai.OpenAI(base_url=f"http://{address}/v1", api_key=KEY, max_retries=0, http_client=direct)
        cls.addClassCleanup(cls.client.close)

    def chat(self, **fields: object) -> Any:  # noqa: ANN401 - a completion or a stream
        defaults = {"model": "any", "messages": QUESTION, "seed": 1, "max_completion_tokens": 16}
        return self.client.chat.completions.create(**(defaults | fields))

    def test_the_model_is_listed(self) -> None:
        (model,) = self.client.models.list()
        self.assertEqual(self.client.models.retrieve(model.id), model)
        self.assertEqual(self.chat().model, model.id)

    def test_a_stream_adds_up_to_the_whole_answer(self) -> None:
        whole = self.chat()
        *chunks, last = self.chat(stream=True, stream_options={"include_usage": True})
        for answer in (whole, *chunks, last):
            type(answer).model_validate(answer.to_dict())
        self.assertEqual("".join(c.choices[0].delta.content or "" for c in chunks), whole.choices[0].message.content)
        self.assertEqual(chunks[-1].choices[0].finish_reason, whole.choices[0].finish_reason)
        self.assertEqual(last.usage.total_tokens, whole.usage.total_tokens)
        self.assertEqual(last.usage.prompt_tokens_details.cached_tokens, whole.usage.prompt_tokens - 1)

    def test_a_text_stops_before_a_stop_string(self) -> None:
        request = {"model": "any", "prompt": "Once upon a time", "seed": 1, "logprobs": 1}
        whole = self.client.completions.create(**request)
        type(whole).model_validate(whole.to_dict())
        text = whole.choices[0].text
        stop = text[len(text) // 2 :][:9]
        chunks = list(self.client.completions.create(**request, stop=stop, stream=True))
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), text.partition(stop)[0])
        self.assertEqual(chunks[-1].choices[0].finish_reason, "stop")

    def test_logprobs_spell_the_answer(self) -> None:
        choice = self.chat(logprobs=True, top_logprobs=3, temperature=0).choices[0]
        entries = choice.logprobs.content
        self.assertEqual(b"".join(bytes(e.bytes) for e in entries).decode(errors="replace"), choice.message.content)
        for entry in entries:
            self.assertEqual(len(entry.top_logprobs), 3)
            self.assertEqual((entry.token, entry.logprob), (entry.top_logprobs[0].token, entry.top_logprobs[0].logprob))
            self.assertLess(sum(math.exp(top.logprob) for top in entry.top_logprobs), 1.001)

    def test_an_answer_fits_its_schema(self) -> None:
        answer = self.client.chat.completions.parse(model="any", messages=QUESTION, response_format=Place, seed=1)
        self.assertIsInstance(answer.choices[0].message.parsed, Place)

    def test_a_streamed_tool_call_can_be_answered(self) -> None:
        choice = {"type": "function", "function": {"name": "get_weather"}}
        with self.client.chat.completions.stream(
            model="any", messages=QUESTION, tools=[WEATHER_TOOL], tool_choice=choice, seed=1
        ) as stream:
            answer = stream.get_final_completion().choices[0]
        (call,) = answer.message.tool_calls
        self.assertEqual((answer.finish_reason, call.function.name), ("tool_calls", "get_weather"))
        self.assertEqual(list(json.loads(call.function.arguments)), ["city", "metric"])
        messages = [*QUESTION, answer.message, {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}]
        self.assertTrue(
            self.chat(messages=messages, tools=[WEATHER_TOOL], tool_choice="none").choices[0].message.content
        )

    def test_an_answer_does_not_depend_on_the_others(self) -> None:
        def answer(seed: int) -> str:
            self.chat(stream=True, max_completion_tokens=500).close()
            return str(self.chat(seed=seed).choices[0].message.content)

        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(answer, range(8)))
        self.assertEqual(together, [answer(seed) for seed in range(8)])

    def test_errors_have_their_types(self) -> None:
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat(messages=[{"role": "user", "content": "1 " * 3000}], stream=True)
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat(n=2)
        self.assertEqual(caught.exception.param, "n")
        with self.assertRaises(openai.NotFoundError):
            self.client.models.retrieve("another")
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()


class RealModel(RandomModel):
    @classmethod
    def model_flags(cls) -> list[str]:
        return ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--weights-float-type", "bf16"]

    def test_it_answers_and_ends_its_turn(self) -> None:
        choice = self.chat(temperature=0, max_completion_tokens=200).choices[0]
        self.assertIn("Paris", choice.message.content)
        self.assertEqual(choice.finish_reason, "stop")


if __name__ == "__main__":
    unittest.main(verbosity=2, warnings="ignore")
