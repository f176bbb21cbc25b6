"""The three clouds on loopback: tokens that expire, and a gateway to a Chat Completions server."""

import hashlib
import hmac
import json
import re
import secrets
from collections import Counter
from contextlib import asynccontextmanager
from functools import cache, reduce
from urllib.parse import quote

import aiohttp
import botocore.session
from aiohttp import web
from botocore.validate import validate_parameters
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

REGION = "us-west-2"


@cache
def converse_operation():
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    return service.operation_model("Converse")


def assert_fits_converse(body, model="m"):
    """botocore checks names, types and least lengths. The rest of its schema is checked here."""
    shape = converse_operation().input_shape
    validate_parameters({"modelId": model, **body}, shape)
    _assert_within_limits(body, shape)


def _assert_within_limits(value, shape):
    if shape.type_name == "structure" and not shape.is_document_type:
        for key, member in value.items():
            _assert_within_limits(member, shape.members[key])
    elif shape.type_name == "list":
        for member in value:
            _assert_within_limits(member, shape.member)
    elif shape.type_name == "string":
        assert re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value)
        assert len(value) <= shape.metadata.get("max", len(value))
        assert value in (shape.enum or [value])


@cache
def _private_key():
    return rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


class Cloud:
    """Every token issued so far expires once each count of replies in `expiries` is reached."""

    def __init__(self, upstream, expiries):
        self.upstream, self.expiries = upstream, expiries
        self.issued, self.valid, self.counts = [], set(), Counter()
        self.honours = True

    def env(self, name, folder):
        """Variables that lead one cloud's library here, and to no metadata address."""
        if name == "bedrock":
            found = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/token"}
            return found | {"BEDROCK_BASE_URL": self.url, "AWS_REGION": REGION}
        if name == "azure":
            return {
                "AZURE_OPENAI_ENDPOINT": self.url,
                "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
                "IDENTITY_ENDPOINT": f"{self.url}/token",
                "IDENTITY_HEADER": "fixed",
            }
        account = {"type": "service_account", "client_email": "sweep@lab.test", "project_id": "lab"}
        account |= {"private_key": _private_key().decode(), "token_uri": f"{self.url}/token"}
        (folder / "account.json").write_text(json.dumps(account))
        found = {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json")}
        found["GOOGLE_CLOUD_QUOTA_PROJECT"] = "payer"
        return found | {"VERTEX_BASE_URL": self.url, "GOOGLE_CLOUD_PROJECT": "lab"}

    async def token(self, request):
        self.issued.append(token := f"token/{secrets.token_hex(16)}")
        self.valid.add(token)
        oauth = {"access_token": token, "expires_in": 3600, "token_type": "Bearer"}
        aws = {"AccessKeyId": "ASIALOOPBACK", "SecretAccessKey": token[::-1], "Token": token}
        far = {"Expiration": "2099-01-01T00:00:00Z", "expires_on": 4_070_908_800}
        return web.json_response(oauth | aws | far | {"resource": request.query.get("resource")})

    async def answer(self, request):
        raw, said = await request.read(), request.headers.get("Authorization", "")
        signed = said.startswith("AWS4")
        token = request.headers["X-Amz-Security-Token"] if signed else said.removeprefix("Bearer ")
        if token not in self.valid or not self.honours:
            self.counts["refused"] += 1
            message = f"The security token {token} is expired" if signed else f"{token} is stale"
            return web.json_response({"message": message}, status=403 if signed else 401)
        if signed and not said.endswith(_signature(request, raw, token[::-1])):
            return web.json_response({"message": "The signature does not match"}, status=403)
        self.counts["served"] += 1
        if self.counts["served"] in self.expiries:
            self.valid.clear()
        body = json.loads(raw)
        self.last = request.path, request.headers, dict(body)
        if converse := request.path.endswith("/converse"):
            if self.counts["served"] % 20 == 1:
                assert_fits_converse(body)
            body = _as_chat(body)
        route = "/messages" if request.path.endswith("Predict") else "/chat/completions"
        body["model"] = self.model
        async with self.session.post(self.upstream + route, json=body) as reply:
            if converse:
                return web.json_response(_as_converse(await reply.json()))
            return web.Response(body=await reply.read(), content_type=reply.content_type)


@asynccontextmanager
async def cloud(upstream, expiries=(), model="reference"):
    made, app = Cloud(upstream, expiries), web.Application()
    app.add_routes([web.route("*", "/token", made.token), web.post("/{path:.*}", made.answer)])
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    made.url, made.model = f"http://127.0.0.1:{runner.addresses[0][1]}", model
    try:
        async with aiohttp.ClientSession() as made.session:
            yield made
    finally:
        await runner.cleanup()


def _signature(request, raw, secret):
    """Signature Version 4, worked out from what arrived."""
    names = re.search("SignedHeaders=([^,]+)", request.headers["Authorization"])[1]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    parts = ["POST", quote(request.raw_path), "", headers, names, hashlib.sha256(raw).hexdigest()]
    moment = request.headers["X-Amz-Date"]
    scope = [moment[:8], REGION, "bedrock", "aws4_request"]
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", moment, "/".join(scope), digest])
    key = f"AWS4{secret}".encode()
    return reduce(
        lambda k, part: hmac.digest(k, part.encode(), "sha256"), [*scope, text], key
    ).hex()


def _as_chat(body):
    system = [block["text"] for block in body.get("system", ()) if "text" in block]
    messages = [{"role": "system", "content": text} for text in system]
    for turn in body["messages"]:
        texts, uses, results = (
            [block[kind] for block in turn["content"] if kind in block]
            for kind in ("text", "toolUse", "toolResult")
        )
        for result in results:
            text = "".join(part["text"] for part in result["content"])
            messages.append({"role": "tool", "tool_call_id": result["toolUseId"], "content": text})
        if texts or uses:
            messages.append({"role": turn["role"], "content": "".join(texts) or None})
        for use in uses:
            function = {"name": use["name"], "arguments": json.dumps(use["input"])}
            call = {"id": use["toolUseId"], "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
    chat = {"messages": messages}
    for tool in body.get("toolConfig", {}).get("tools", ()):
        function = {**tool["toolSpec"]}
        function["parameters"] = function.pop("inputSchema")["json"]
        chat.setdefault("tools", []).append({"type": "function", "function": function})
    return chat


def _as_converse(reply):
    message, usage = reply["choices"][0]["message"], reply["usage"]
    content = [{"text": message["content"]}] if message.get("content") else []
    for call in (calls := message.get("tool_calls") or ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        content.append({"toolUse": {"toolUseId": call["id"], "name": name, "input": arguments}})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if calls else "end_turn",
        "usage": {
            "inputTokens": usage["prompt_tokens"],
            "outputTokens": usage["completion_tokens"],
        },
    }
