// Async functions and a pool of connections, faulty and healthy. Usage: node promises.js SHAPE SIZE
'use strict';
const { execFileSync } = require('child_process');
const http = require('http');

const SIZE = Number(process.argv[3]);
const HOLD_MS = 1500; // how long a healthy shape lasts
const times = (count, action) => Array.from({ length: count }, (_, number) => action(number));
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

class Connection {}
const spare = times(SIZE, () => new Connection());
const waiting = [];
const acquire = () => new Promise((take) => (spare.length ? take(spare.pop()) : waiting.push(take)));
const release = (connection) => (waiting.length ? waiting.shift()(connection) : spare.push(connection));

async function withConnection(use) {
  const connection = await acquire();
  try {
    await use();
  } finally {
    release(connection);
  }
}

async function callBackend() {
  await pause(1e6); // the silent backend
}

async function twoSlowSteps(firstMs) {
  await pause(firstMs);
  await pause(1e6);
}

async function parentOfSlowChild(firstMs) {
  await Promise.allSettled([twoSlowSteps(firstMs)]);
}

function scanUpload(request, response) {
  execFileSync('sleep', ['1000']); // blocks the loop
  response.end();
}

const faulty = {
  'silent-backend': () => times(SIZE + 20, () => withConnection(callBackend)),
  'busy-server': () => {
    // It allocates all the time, so its memory changes while it is copied.
    times(SIZE, () => withConnection(callBackend));
    setInterval(() => withConnection(() => times(200, String)), 25);
  },
  'blocked-loop': () => {
    const server = http.createServer(scanUpload).listen(0, '127.0.0.1', () => {
      const get = `require('http').get('http://127.0.0.1:${server.address().port}');`;
      require('child_process').spawn(process.execPath, ['-e', get.repeat(5)]);
    });
  },
};

const healthy = {
  draining: () => times(40 * SIZE, () => withConnection(() => pause(HOLD_MS / 15))),
  'none-waits': () => times(SIZE, () => withConnection(callBackend)),
  'no-pool': () => times(20, (number) => parentOfSlowChild(number % 4 ? 1e6 : 0)),
};

const shape = process.argv[2];
(faulty[shape] || healthy[shape])();
if (healthy[shape]) setTimeout(process.exit, HOLD_MS);
console.log('ready');
