"""Usage: app.py PORT RELEASE. Starts in one second, then answers with RELEASE."""

import socket
import sys
import time

port, release = sys.argv[1:]
time.sleep(1)
server = socket.create_server(('', int(port)))
reply = f'HTTP/1.0 200 OK\r\nContent-Length: {len(release)}\r\n\r\n{release}'.encode()
while True:
    connection, _ = server.accept()
    with connection:
        try:
            connection.settimeout(1)
            connection.recv(4096)
            connection.sendall(reply)
        except OSError:
            pass
