"""A hospital's end of a webhook."""

import base64
import hashlib
import hmac
import json
import time

from sepsi.simulator.wire import Listener, Response

KEY = b"thirty-two bytes of signing key!"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def is_signed(request, key=KEY):
    id, stamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
    digest = hmac.new(key, b".".join([id.encode(), stamp.encode(), request.body]), hashlib.sha256)
    expected = "v1," + base64.b64encode(digest.digest()).decode()
    fresh = abs(time.time() - int(stamp)) < 300
    return fresh and expected in request.headers["webhook-signature"].split()


class Receiver:
    """`answer(message)` gives a status, a `Response`, or None to drop the connection."""

    def __init__(self):
        self.requests, self.taken, self.answer = [], [], lambda message: 204

    def __enter__(self):
        self._listener = Listener(self._receive)
        self.url = f"{self._listener.origin}/hook?team=1"
        self.settings = {"url": self.url, "secret": SECRET}
        return self

    def __exit__(self, *error):
        self._listener.stop()

    def _receive(self, request):
        self.requests.append(request)
        message = json.loads(request.body)
        answer = self.answer(message)
        response = Response(answer) if isinstance(answer, int) else answer
        if response and response.status < 300:
            self.taken.append(message)
        return response

    @property
    def changes(self):
        return [(each["data"]["alert"]["encounter"], each["data"]["change"]) for each in self.taken]
