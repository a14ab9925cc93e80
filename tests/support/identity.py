"""An OpenID Connect provider on loopback that checks what a real one would."""

import json
import secrets
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from joserfc import jwk, jwt

CLIENT, SECRET, AUDIENCE = "sepsi-board", "s3cret+/:%", "sepsi-api"


def new_key():
    return jwk.ECKey.generate_key("P-256", auto_kid=True)


class MockProvider(ThreadingHTTPServer):
    """Signs in, at once, whoever `person` describes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.keys, self.codes, self.requests, self.metadata = [new_key()], {}, [], {}
        self.person = {"sub": "u1", "preferred_username": "nurse", "roles": ["sepsi-clinician"]}
        self.context = {}  # what an EHR adds to the tokens of a launch
        self.secret, self.down = SECRET, False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def settings(self, **changes):
        known = {"client_id": CLIENT, "client_secret": self.secret, "audience": AUDIENCE}
        return {"issuer": self.issuer, **known, **changes}

    def token(self, key=None, alg="ES256", **changes):
        key = key or self.keys[-1]
        claims = {"iss": self.issuer, "aud": AUDIENCE, "exp": int(time.time()) + 300}
        claims = {k: v for k, v in (claims | self.person | changes).items() if v is not None}
        return jwt.encode({"alg": alg, "kid": key.kid}, claims, key, algorithms=[alg])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        provider.requests.append(address.path)
        if provider.down:
            self._answer(500, {})
        elif address.path.endswith(("/openid-configuration", "/smart-configuration")):
            document = {
                "issuer": provider.issuer,
                "authorization_endpoint": f"{provider.issuer}/authorize?tenant=a",
                "token_endpoint": f"{provider.issuer}/token",
                "jwks_uri": f"{provider.issuer}/keys",
            }
            self._answer(200, document | provider.metadata)
        elif address.path == "/keys":
            self._answer(200, {"keys": [key.as_dict(private=False) for key in provider.keys]})
        else:
            asked, code = dict(parse_qsl(address.query)), secrets.token_hex()
            assert (asked["tenant"], asked["response_type"]) == ("a", "code")
            assert (asked["client_id"], asked["code_challenge_method"]) == (CLIENT, "S256")
            assert "openid" in asked["scope"].split()
            if "launch" in asked["scope"].split():
                assert (asked["aud"], asked["launch"]) == (f"{provider.issuer}/fhir", "xyz")
            provider.codes[code] = asked
            back = urlencode({"code": code, "state": asked["state"]})
            self._answer(302, {}, Location=f"{asked['redirect_uri']}?{back}")

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client = form.get("client_id"), form.get("client_secret")
        if basic := self.headers["Authorization"]:
            client = tuple(map(unquote, b64decode(basic.split()[1]).decode().split(":")))
        asked = provider.codes.pop(form["code"], {})
        proof = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode()
        given = client, proof.rstrip("="), form["redirect_uri"]
        wanted = (CLIENT, provider.secret), asked.get("code_challenge"), asked.get("redirect_uri")
        if given != wanted:
            return self._answer(400, {"error": "invalid_grant"})
        claims = {"aud": CLIENT, "nonce": asked["nonce"]} | provider.person
        return self._answer(200, {"id_token": provider.token(**claims)} | provider.context)

    def _answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
