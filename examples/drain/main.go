// Drain shows a clean stop: on SIGTERM or Ctrl-C, the rows that wait for the end of a one-hour interval
// go to the sink and are checkpointed, so the next start repeats none of them.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
)

func run() error {
	server, err := shop.Start()
	if err != nil {
		return err
	}
	defer server.Close()

	config := receiver.Config{
		Kinesis:       server.Client(),
		Stream:        server.Stream(),
		Checkpoints:   memory.New(),
		BatchInterval: time.Hour,
		DrainTimeout:  25 * time.Second, // keep it below the time between SIGTERM and SIGKILL
		Logger:        shop.Logger(),
		Sink: microbatch.SinkFunc(func(_ context.Context, b *microbatch.Batch) error {
			fmt.Printf("the sink got %d rows\n", b.NumRows())
			return nil
		}),
	}
	r, err := receiver.New(config)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	go prompt(r)
	if err := r.Run(ctx); err != nil { // drains when ctx ends
		return err
	}

	config.Until = shard.Latest()
	next, err := receiver.New(config)
	if err != nil {
		return err
	}
	err = next.Run(context.Background())
	fmt.Printf("the next start got %d rows\n", next.Stats().Rows)
	return err
}

// prompt speaks once the whole stream is buffered.
func prompt(r *receiver.Receiver) {
	for r.Stats().Records < shop.Orders {
		select {
		case <-r.Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
	fmt.Printf("%d records are buffered; press Ctrl-C, or run: kill %d\n", shop.Orders, os.Getpid())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
