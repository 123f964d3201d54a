"""Ways to use asyncio. Usage: tasks.py SHAPE [fixed]

A shape hangs, and its fixed twin keeps the same things busy for a while and then ends.
"""

import asyncio
import contextlib
import socket
import sys
import time

FIXED = sys.argv[2:] == ["fixed"]
SIZE = 3
HOLD = 1.5  # how long a fixed shape lasts
STEP = 0.01
KEPT = []


async def together(job, count=2 * SIZE):
    """Runs `count` callers of `job`, so that some always wait."""
    end = time.monotonic() + HOLD

    async def caller(number):
        turn = 0
        while not FIXED or time.monotonic() < end:
            await job(number)
            turn += 1

    await asyncio.gather(*map(caller, range(count)))


def pair(make):
    """The same thing twice, or when fixed two of them."""
    first = make()
    return first, make() if FIXED else first


async def semaphore():
    pages, links = pair(lambda: asyncio.Semaphore(SIZE))

    async def crawl(_):
        async with pages:
            await asyncio.sleep(STEP)
            async with links:  # wants a second permit
                await asyncio.sleep(STEP)

    await together(crawl)


async def lock_cycle():
    accounts = asyncio.Lock(), asyncio.Lock()

    async def transfer(number):
        source = 0 if FIXED else number
        async with accounts[source]:
            await asyncio.sleep(STEP)
            async with accounts[1 - source]:
                pass

    await together(transfer, 2)


async def with_children(spawn):
    parents, children = pair(lambda: asyncio.Semaphore(SIZE))

    async def child():
        async with children:
            await asyncio.sleep(STEP)

    async def parent(_):
        async with parents:
            await asyncio.sleep(STEP)
            await spawn(child)

    await together(parent)


async def gather():
    async def fan_out(child):
        await asyncio.gather(child(), child())

    await with_children(fan_out)


async def task_group():
    async def fan_out(child):
        async with asyncio.TaskGroup() as group:  # awaits its group
            group.create_task(child())
            group.create_task(child())

    await with_children(fan_out)


async def wait():
    async def fan_out(child):
        await asyncio.wait([asyncio.create_task(child())])

    await with_children(fan_out)


async def shield():
    async def fan_out(child):
        await asyncio.wait_for(asyncio.shield(child()), 3600)  # awaits a shielded child

    await with_children(fan_out)


async def wait_for():
    async def fan_out(child):
        await asyncio.wait_for(child(), 50)

    await with_children(fan_out)


async def timeout():
    async def fan_out(child):
        async with asyncio.timeout(50):
            await asyncio.create_task(child())  # awaits a child in time

    await with_children(fan_out)


class Spares:
    """A pool as people write one."""

    def __init__(self):
        self.idle = asyncio.Queue()
        for number in range(SIZE):
            self.idle.put_nowait(number)

    @contextlib.asynccontextmanager
    async def borrow(self):
        spare = await self.idle.get()  # takes a spare
        try:
            yield spare
        finally:
            self.idle.put_nowait(spare)


async def own_pool():
    orders, audits = pair(Spares)

    async def place_order(_):
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(orders.borrow())
            await asyncio.sleep(STEP)
            async with audits.borrow():
                pass

    await together(place_order)


async def by_hand():
    permits = asyncio.BoundedSemaphore(SIZE)

    async def export(_):
        await permits.acquire()
        try:
            await asyncio.sleep(STEP if FIXED else 50)  # keeps its permit
        finally:
            permits.release()

    await together(export)


async def leak():
    permits = asyncio.Semaphore(SIZE)

    async def upload(_):
        await permits.acquire()  # is never given back
        with contextlib.suppress(FileNotFoundError), open(""):
            permits.release()
        print("leaked", flush=True)

    await together(upload)


async def serve(handle, jobs=None):
    jobs = jobs or asyncio.Queue()

    async def work():
        while True:
            job = await jobs.get()
            await handle(jobs, job)
            jobs.task_done()

    KEPT.extend(asyncio.create_task(work()) for _ in range(SIZE))

    async def submit(_):
        await jobs.put(0)
        await jobs.join()

    await together(submit)


async def workers():
    async def render(jobs, reply):
        await asyncio.sleep(STEP)
        if reply:
            reply.set_result(1)
        elif not FIXED:
            reply = asyncio.get_running_loop().create_future()
            jobs.put_nowait(reply)
            await reply  # awaits its own queue

    await serve(render)


async def full_queue():
    async def crawl(jobs, _):
        await asyncio.sleep(STEP)
        for _ in range(0 if FIXED else 2):
            await jobs.put(0)  # finds no room

    await serve(crawl, asyncio.Queue(SIZE))


async def silent_peer():
    async def download(*_):
        ours, theirs = socket.socketpair()
        with theirs:
            if FIXED:
                theirs.send(b"\n")
            reader, writer = await asyncio.open_connection(sock=ours)
            await reader.readline()  # gets no answer
            writer.close()

    await serve(download)


async def through_a_thread():
    loop, lock = asyncio.get_running_loop(), asyncio.Lock()

    async def read_settings():
        async with contextlib.nullcontext() if FIXED else lock:
            pass

    def plug_in():
        asyncio.run_coroutine_threadsafe(read_settings(), loop).result()

    async def reload(_):
        async with lock:
            await asyncio.to_thread(plug_in)

    await together(reload, 1)


async def at_rest():
    """Waits that last, and hold up nobody."""
    signal, stop, inbox = asyncio.Semaphore(0), asyncio.Event(), asyncio.Queue(1)
    changed = asyncio.Condition()

    async def on_signal():
        while True:
            await signal.acquire()
            await stop.wait()

    async def on_change():
        async with changed:
            await changed.wait()

    async def consume():
        while True:
            await inbox.get()
            await stop.wait()

    signal.release()
    inbox.put_nowait(1)
    KEPT.extend(asyncio.create_task(job()) for job in (on_signal, on_change, consume) * SIZE)
    await asyncio.sleep(HOLD)


async def crowd():
    pages = asyncio.Semaphore(SIZE)

    async def crawl():
        async with pages:
            await asyncio.sleep(STEP)
            async with pages:
                pass

    KEPT.extend(asyncio.create_task(crawl()) for _ in range(100000))
    await asyncio.sleep(2 * STEP)
    print("crowded", flush=True)
    await asyncio.Event().wait()


# The pools of libraries.


async def http_session(answer):
    import aiohttp

    async def respond(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(answer)

    server = await asyncio.start_server(respond, "127.0.0.1", 0)
    KEPT.append(server)
    address = "http://127.0.0.1:%d" % server.sockets[0].getsockname()[1]
    return aiohttp.ClientSession(address, connector=aiohttp.TCPConnector(limit=SIZE))


WHOLE = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
UNFINISHED = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"


async def aiohttp_nested():
    async def mirror(_):
        async with session.get("/index"):
            await asyncio.sleep(STEP)
            async with session.get("/page"):  # wants a second connection
                pass

    async with await http_session(WHOLE if FIXED else UNFINISHED) as session:
        await together(mirror)


async def aiohttp_leak():
    async def probe(_):
        KEPT.append(await session.get("/"))  # is never released

    async with await http_session(WHOLE if FIXED else UNFINISHED) as session:
        await together(probe)


async def anyio_limiter():
    import anyio

    outer, inner = pair(lambda: anyio.Semaphore(SIZE))

    async def resize(_):
        async with outer:
            await anyio.sleep(STEP)
            async with inner:
                pass

    await together(resize)


async def with_postgres():
    """Answers a login as PostgreSQL would, and every simple query with nothing."""

    def message(kind, body):
        return kind + (len(body) + 4).to_bytes(4, "big") + body

    async def respond(reader, writer):
        async def read_body():
            await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big") - 4)

        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            await read_body()
            writer.write(message(b"R", bytes(4)) + message(b"S", b"server_version\x0015.0\0"))
            while True:
                writer.write(message(b"Z", b"I"))
                await reader.readexactly(1)
                await read_body()
                writer.write(message(b"C", b"SELECT 0\0"))

    server = await asyncio.start_server(respond, "127.0.0.1", 0)
    KEPT.append(server)
    return dict(host="127.0.0.1", port=server.sockets[0].getsockname()[1], user="shop", ssl=False)


async def asyncpg_nested():
    import asyncpg

    login = await with_postgres()
    orders, audits = pair(lambda: asyncpg.create_pool(min_size=0, max_size=SIZE, **login))
    await orders
    await audits

    async def place_order(_):
        connection = await orders.acquire()
        await asyncio.sleep(10 * STEP)
        await audits.execute("SELECT")  # audits on a second connection
        await orders.release(connection)

    await together(place_order)


async def sqlalchemy_nested():
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

    login = await with_postgres()

    def make_engine():
        # The server is too simple for the queries that a first connection makes.
        return create_async_engine("postgresql+asyncpg://", connect_args=login, pool_size=SIZE,
                                   max_overflow=0, pool_timeout=3600, _initialize=False)

    orders, audits = pair(make_engine)

    async def write_audit():
        async with AsyncSession(audits) as session:
            await session.connection()  # opens a second session

    async def place_order(_):
        async with AsyncSession(orders) as session:
            await session.connection()
            await asyncio.sleep(10 * STEP)
            await write_audit()

    await together(place_order)


print("started", flush=True)
asyncio.run(globals()[sys.argv[1]]())
