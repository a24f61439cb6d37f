"""An OTLP receiver on the official protobuf classes. It prints its address, and writes each span to spans.jsonl."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
        scopes = [scope for resource in request.resource_spans for scope in resource.scope_spans]
        with open("spans.jsonl", "a") as file:
            file.writelines(json.dumps(MessageToDict(span)) + "\n" for scope in scopes for span in scope.spans)
        self.send_response(200)
        self.end_headers()


server = HTTPServer(("127.0.0.1", 0), Receiver)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
