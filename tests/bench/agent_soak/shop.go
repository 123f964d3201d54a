// shop PORT: answers GET /SECONDS after that long, with a pool of four workers.
package main

import (
	"log"
	"net/http"
	"os"
	"time"
)

type order struct {
	pause time.Duration
	done  chan struct{}
}

func answer(each order) {
	time.Sleep(each.pause)
	close(each.done)
}

func main() {
	orders := make(chan order, 64)
	for i := 0; i < 4; i++ {
		go func() {
			for each := range orders {
				answer(each)
			}
		}()
	}
	http.HandleFunc("/", func(response http.ResponseWriter, request *http.Request) {
		pause, _ := time.ParseDuration(request.URL.Path[1:] + "s")
		each := order{pause, make(chan struct{})}
		orders <- each
		<-each.done
		response.Write([]byte("ok"))
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
