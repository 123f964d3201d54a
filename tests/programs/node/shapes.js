// Ways to use libuv's pool, faulty and healthy. Usage: node shapes.js SHAPE
// Its size is UV_THREADPOOL_SIZE. FIFOs are made in the current folder.
'use strict';
const { execFileSync } = require('child_process');
const crypto = require('crypto');
const dns = require('dns');
const fs = require('fs');
const { promisify } = require('util');

const WORKERS = Number(process.env.UV_THREADPOOL_SIZE || 4);
const HOLD_MS = 1000 * Number(process.env.HOLD || 1.5); // how long a healthy shape lasts
const ignore = () => {};
const times = (count, action) => Array.from({ length: count }, (_, number) => action(number));

function makeFifos(count) {
  const paths = times(count, (number) => `fifo-${process.pid}-${number}`);
  execFileSync('mkfifo', paths);
  return paths;
}

// Opened for both reading and writing, a FIFO needs no other end.
const openFifos = (count) => makeFifos(count).map((path) => fs.openSync(path, 'r+'));
const readByte = (fd) => fs.read(fd, Buffer.alloc(1), 0, 1, null, ignore);
const backlog = () => times(5, () => fs.stat('.', ignore));
const releaseLater = (fds) => setTimeout(() => fds.forEach((fd) => fs.writeSync(fd, 'x')), HOLD_MS);

function repeatUntilHoldIsOver(step) {
  const end = Date.now() + HOLD_MS;
  times(3 * WORKERS, async () => {
    while (Date.now() < end) await step();
  });
}

const shapes = {
  'open-readers'() {
    const paths = makeFifos(WORKERS);
    paths.forEach((path) => fs.open(path, 'r', ignore));
    paths.forEach((path) => fs.open(path, 'w', ignore));
  },
  'open-writers'() {
    const paths = makeFifos(WORKERS);
    paths.forEach((path) => fs.open(path, 'w', ignore));
    paths.forEach((path) => fs.open(path, 'r', ignore));
  },
  reads() {
    const fds = openFifos(WORKERS);
    fds.forEach(readByte);
    fds.forEach((fd) => fs.write(fd, 'x', ignore));
  },
  'silent-pipes'() {
    openFifos(WORKERS).forEach(readByte);
    backlog();
  },
  // With slow_resolver preloaded.
  lookups: () => times(WORKERS + 3, (number) => dns.lookup(`host-${number}.invalid`, ignore)),

  idle: () => fs.stat('.', () => setTimeout(ignore, HOLD_MS)),
  busy: () => repeatUntilHoldIsOver(() => promisify(crypto.pbkdf2)('a', 'b', 1e5, 32, 'sha256')),
  'short-calls': () => repeatUntilHoldIsOver(() => fs.promises.stat('.')),
  'nothing-queued'() {
    const fds = openFifos(WORKERS);
    fds.forEach(readByte);
    releaseLater(fds);
  },
  'one-free'() {
    const fds = openFifos(WORKERS - 1);
    fds.forEach(readByte);
    releaseLater(fds);
    repeatUntilHoldIsOver(() => fs.promises.stat('.'));
  },
  'one-computing'() {
    const fds = openFifos(WORKERS - 1);
    fds.forEach(readByte);
    releaseLater(fds);
    crypto.pbkdf2('a', 'b', 3000 * HOLD_MS, 32, 'sha256', ignore);
    backlog();
  },
};

shapes[process.argv[2]]();
