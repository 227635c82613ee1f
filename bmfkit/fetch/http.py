"""One HTTP request, and what each way of failing means."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx
from socksio import SOCKSError

from bmfkit import __version__
from bmfkit.errors import NotFoundError, TransferError
from bmfkit.fetch.endpoints import without_secrets
from bmfkit.fetch.retries import PassingFault, busy_fault, connection_fault, is_busy

HEADERS = {"User-Agent": f"bmfkit/{__version__}", "Accept-Encoding": "identity"}
TIMEOUT = httpx.Timeout(30, connect=4)
NETWORK_ADVICE = "Check the network and any proxy setting, or give local files with --source."
PROXY_ADVICE = (
    "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. A proxy is http://HOST:PORT or socks5://HOST:PORT."
)


@contextmanager
def request(method: str, url: str, headers: Mapping[str, str] | None = None) -> Iterator[httpx.Response]:
    """A response whose body is yet to be read."""
    shown = without_secrets(url)
    steps: list[str] = []
    trace = {"trace": lambda step, _: steps.append(step)}
    try:
        with _client(shown) as client, client.stream(method, url, headers=headers, extensions=trace) as response:
            yield response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        problem = f"Cannot reach {shown} ({error})."
        # A timeout in the TLS handshake comes from a server that is there.
        if isinstance(error, httpx.ConnectTimeout) and any(step.endswith("start_tls.failed") for step in steps):
            raise PassingFault(problem) from error
        raise connection_fault(problem, error, NETWORK_ADVICE) from error
    except SOCKSError as error:  # httpx lets this through
        raise TransferError(f"Cannot reach {shown}: the proxy does not speak SOCKS5. {PROXY_ADVICE}") from error
    except (httpx.UnsupportedProtocol, httpx.InvalidURL, httpx.TooManyRedirects) as error:
        raise TransferError(f"Cannot reach {shown} ({error}). Check the address.") from error
    except (UnicodeError, OverflowError):  # from a host name or a port that no socket takes
        raise TransferError(f"Cannot reach {shown}: its address, or the proxy's, is malformed.") from None
    except httpx.HTTPError as error:
        raise PassingFault(f"The download of {shown} broke off ({error}).") from error


def _client(shown: str) -> httpx.Client:
    try:
        return httpx.Client(headers=HEADERS, timeout=TIMEOUT, follow_redirects=True)
    except (ValueError, httpx.InvalidURL):  # these may quote the proxy's password
        raise TransferError(f"Cannot reach {shown}: the proxy setting is unusable. {PROXY_ADVICE}") from None


def check_status(response: httpx.Response, url: str) -> None:
    status = response.status_code
    problem = f"{without_secrets(url)} answered {status} {response.reason_phrase}."
    if status in (404, 410):
        raise NotFoundError(f"{problem} Check the address.")
    if is_busy(status):
        raise busy_fault(problem, response.headers)
    if status != 200:
        raise TransferError(f"{problem} {PROXY_ADVICE if status == 407 else 'Try again later.'}")
