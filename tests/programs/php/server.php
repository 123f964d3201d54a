<?php
// A server of one process, and its clients. Usage: php server.php silent-backend|quick
const CLIENTS = 30;

class Stock
{
    public static function fetch($backend)
    {
        return fread($backend, 1); // the silent backend
    }
}

if ($argv[1] === 'clients') {
    $address = trim(fgets(STDIN));
    for ($i = 0; $i < CLIENTS; $i++) {
        fwrite($open[] = stream_socket_client("tcp://$address"), 'x');
        usleep(50000);
    }
    exit(stream_get_contents(STDIN));
}

// They start first, so as not to inherit the listener.
$clients = popen('exec ' . escapeshellarg(PHP_BINARY) . ' -n ' . escapeshellarg(__FILE__) . ' clients', 'w');
$backend = popen($argv[1] === 'quick' ? 'exec cat /dev/zero' : 'exec sleep 1000', 'r');
$listener = stream_socket_server('tcp://127.0.0.1:0');
fwrite($clients, stream_socket_get_name($listener, false) . "\n");

for ($served = 0; $served < CLIENTS; $served++) {
    $client = stream_socket_accept($listener, -1);
    fread($client, 1);
    fwrite($client, Stock::fetch($backend));
    fclose($client);
}
