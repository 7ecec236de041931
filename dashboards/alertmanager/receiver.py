"""A sample webhook receiver: it prints one line of JSON for each notification from Alertmanager."""

import json
from argparse import ArgumentParser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

MAX_SUMMARY_COUNT = 10


class WebhookHandler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        try:
            notification = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            alerts = [alert for alert in notification["alerts"] if alert["status"] == notification["status"]]
            message = {
                "status": notification["status"],
                "alert": notification["groupLabels"]["alertname"],
                "count": len(alerts),
                "summaries": [alert["annotations"].get("summary") for alert in alerts[:MAX_SUMMARY_COUNT]],
                "action": notification["commonAnnotations"].get("description"),
                "runbook": notification["commonAnnotations"].get("runbook_url"),
            }
        except ValueError, KeyError, TypeError:
            self.send_error(HTTPStatus.BAD_REQUEST, "The body is not an Alertmanager notification")
            return
        print(json.dumps(message), flush=True)
        self.send_response(HTTPStatus.NO_CONTENT)
        self.end_headers()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=9099)
    arguments = parser.parse_args()
    HTTPServer((arguments.host, arguments.port), WebhookHandler).serve_forever()
