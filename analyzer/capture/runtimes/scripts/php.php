<?php
// One expression, which gives the frames of the thread that it runs on. See answer.h.
(static function () {
    // Each entry names a function, and the line that called it. The first is this function.
    $calls = array_slice((new \Exception)->getTrace(), 1);
    $calls[] = ['function' => '{main}'];
    $text = '';
    $place = [];
    foreach ($calls as $call) {
        $file = $place['file'] ?? '';
        $function = ($call['class'] ?? '') . ($call['type'] ?? '') . $call['function'];
        $is_library = $file === '' || strpos($file, '/vendor/') !== false ||
            strpos($file, '/usr/share/php/') === 0 || strpos($file, 'phar://') === 0;
        $fields = ['frame', $function, $file, $place['line'] ?? 0, (int)$is_library];
        // Some versions have an entry for this script itself.
        if ($place || !in_array($function, ['eval', 'unknown']))
            $text .= implode("\t", str_replace(["\t", "\n", "\0"], ' ', $fields)) . "\n";
        $place = $call;
    }
    // A worker's waits look alike from one request to the next, so say which request this is.
    return $text . "loop\t\t\t\t0\t" . var_export($_SERVER['REQUEST_TIME_FLOAT'] ?? 0, true);
})()
