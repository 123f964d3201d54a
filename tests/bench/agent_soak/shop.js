// shop.js PORT: answers GET /SECONDS after that long. From ten seconds on, it blocks its loop.
require("http")
  .createServer(function answer(request, response) {
    const milliseconds = 1000 * request.url.slice(1);
    if (milliseconds < 10000) return setTimeout(() => response.end("ok"), milliseconds);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
    response.end("ok");
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
