"""Calls the proxy with the official packages. real_sdks.rs runs it, once for each case.

usage: sdks.py URL KEY CASE
"""

import sys
from contextlib import contextmanager

import anthropic
import openai

URL, KEY, CASE = sys.argv[1:]
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
TOO_LONG = [{"role": "user", "content": "one two three " * 2000}]
# A model of the default provider, `provider/model`, and an alias.
CHAT = {"model": "smollm2", "messages": QUESTION, "max_tokens": 16, "temperature": 0}
RESPONSE = {"model": "gpt/smollm2", "input": QUESTION, "max_output_tokens": 16, "temperature": 0}
MESSAGE = {"model": "small", "messages": QUESTION, "max_tokens": 16, "extra_body": {"temperature": 0}}

# A retry by the package would hide a failure.
gpt = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY, max_retries=0)
claude = anthropic.Anthropic(base_url=URL, api_key=KEY, max_retries=0)


def check(text, output_tokens):
    assert "Paris" in text, text
    assert output_tokens > 0


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def chat():
    completion = gpt.chat.completions.create(**CHAT)
    check(completion.choices[0].message.content, completion.usage.completion_tokens)


def chat_streamed():
    chunks = list(gpt.chat.completions.create(**CHAT, stream=True, stream_options={"include_usage": True}))
    deltas = [choice.delta.content for chunk in chunks for choice in chunk.choices if choice.delta.content]
    assert len(deltas) > 1, deltas
    check("".join(deltas), chunks[-1].usage.completion_tokens)


def chat_streamed_without_usage():
    # The usual loop, which fails on a chunk of usage that it did not ask for.
    deltas = [chunk.choices[0].delta.content or "" for chunk in gpt.chat.completions.create(**CHAT, stream=True)]
    check("".join(deltas), len(deltas))


def responses():
    response = gpt.responses.create(**RESPONSE)
    check(response.output_text, response.usage.output_tokens)


def responses_streamed():
    events = list(gpt.responses.create(**RESPONSE, stream=True))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert len(deltas) > 1, deltas
    check("".join(deltas), events[-1].response.usage.output_tokens)


def messages():
    message = claude.messages.create(**MESSAGE)
    check(message.content[0].text, message.usage.output_tokens)


def messages_streamed():
    with claude.messages.stream(**MESSAGE) as stream:
        deltas = list(stream.text_stream)
        assert len(deltas) > 1, deltas
        check("".join(deltas), stream.get_final_message().usage.output_tokens)


def models():
    assert "gpt/smollm2" in [model.id for model in gpt.models.list()]
    assert "small" in [model.id for model in claude.models.list()]


def bad_requests():
    for stream in (False, True):
        with raises(openai.BadRequestError, "context"):
            gpt.chat.completions.create(**CHAT | {"messages": TOO_LONG}, stream=stream)
        with raises(anthropic.BadRequestError, "context"):
            claude.messages.create(**MESSAGE | {"messages": TOO_LONG}, stream=stream)


def strangers():
    # The provider's own key is not one of the proxy's.
    with raises(openai.AuthenticationError):
        gpt.with_options(api_key="test-key").chat.completions.create(**CHAT)
    with raises(anthropic.AuthenticationError):
        claude.with_options(api_key="test-key").messages.create(**MESSAGE)


globals()[CASE]()
