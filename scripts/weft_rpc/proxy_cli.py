"""The HTTP proxy's command line. No message quotes an argument, since any might be the password."""

import argparse
import ipaddress
import os
import signal
import ssl
import stat
import sys
from typing import NoReturn

from .about import add_version_option
from .cli import DEFAULT_SOCKET, seconds
from .client import CommandError
from .proxy import Proxy, Settings, log

PASSWORD_BYTES_MAX = 1024


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("argument "):
            message = f"{message.partition(':')[0]} has no valid value"
        elif not message.startswith("the following arguments are required"):
            message = "an argument is not known; put -- before a password that begins with a dash"
        self.refuse(message)

    def refuse(self, message: str) -> NoReturn:
        super().error(message)


def _port(text: str) -> int:
    if not 0 <= int(text) < 1 << 16:
        raise ValueError
    return int(text)


def build_parser() -> Parser:
    parser = Parser(
        description="Passes JSON-RPC requests from HTTP POSTs, with basic authentication, to nvmf_tgt.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("host", help="The address or name to listen on.")
    add("port", type=_port, help="The port there; 0 for any that is free.")
    add("user", help="The user name that clients must give.")
    add("password", nargs="?", help="Their password. Other users of this machine can see it here.")
    add("socket", nargs="?", help="The older form of -s.")
    add("--password-file", metavar="FILE", help="Instead, the password is this file's only line.")
    add("-s", dest="sock", default=DEFAULT_SOCKET, help="The target's socket. Default: %(default)s.")
    add("-c", dest="cert", help="Serve HTTPS, with the private key and certificate chain in this PEM file.")
    add(
        "-t",
        dest="timeout",
        type=seconds,
        default=300.0,
        help="Seconds to wait for the target. Default: 300.",
    )
    add_version_option(parser)
    return parser


def _parse(parser: Parser) -> argparse.Namespace:
    # Only the first lets flags come before the password, and only the second keeps to "--".
    args = parser.parse_args() if "--" in sys.argv else parser.parse_intermixed_args()
    if (args.password is None) == (args.password_file is None):
        parser.refuse("give either a password or --password-file")
    return args


def _read_password(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            mode = os.fstat(file.fileno()).st_mode
            if stat.S_ISREG(mode) and mode & stat.S_IRWXO:
                raise CommandError("the password file is open to other users: chmod o= it")
            password = file.read(PASSWORD_BYTES_MAX + len(b"\r\n.")).removesuffix(b"\n").removesuffix(b"\r")
    except OSError as error:
        raise CommandError(f"cannot read the password file: {error.strerror}") from None
    if b"\n" in password or len(password) > PASSWORD_BYTES_MAX:
        raise CommandError(f"the password file must hold one line of at most {PASSWORD_BYTES_MAX} bytes")
    return password.removeprefix(b"\xef\xbb\xbf")


def _credentials(args: argparse.Namespace) -> bytes:
    password = _read_password(args.password_file) if args.password is None else os.fsencode(args.password)
    if not password:
        raise CommandError("the password is empty")
    return os.fsencode(args.user) + b":" + password


def _tls_context(path: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(path)
    except ssl.SSLError:
        raise CommandError("the file of -c must hold a private key and its certificate, as PEM") from None
    except OSError as error:
        raise CommandError(f"cannot read the file of -c: {error.strerror}") from None
    return context


def _open(args: argparse.Namespace) -> Proxy:
    tls = None if args.cert is None else _tls_context(args.cert)
    settings = Settings(_credentials(args), args.socket or args.sock, args.timeout, tls)
    try:
        return Proxy(args.host, args.port, settings)
    except OSError as error:
        raise CommandError(f"cannot listen on that host and port: {error.strerror}") from None
    except UnicodeError:
        raise CommandError("the host is neither an address nor a name") from None


def _announce(proxy: Proxy) -> None:
    address, port = proxy.socket.getsockname()[:2]
    if not proxy.settings.tls and not ipaddress.ip_address(address).is_loopback:
        log("warning: without -c, the password crosses the network in the clear")
    log(f"listening on {address} port {port}")
    print("Started RPC http proxy server", flush=True)  # scripts wait for SPDK's words


def main() -> int:
    args = _parse(build_parser())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _open(args) as proxy:
            _announce(proxy)
            proxy.serve_forever()
    except CommandError as error:
        log(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        pass
    return 0
