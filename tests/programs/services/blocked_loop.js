// A server whose loop blocks for good, with three clients that it has not accepted.
const fs = require('fs');
const net = require('net');

function connectAndBlock() {
  for (let i = 0; i < 3; i++) net.connect(server.address().port, '127.0.0.1');
  process.nextTick(() => {
    fs.writeSync(1, 'ready\n');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });
}

// An immediate runs after the loop's first poll.
const server = net.createServer().listen(0, '127.0.0.1', () => setImmediate(connectAndBlock));
