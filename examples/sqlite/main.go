// Sqlite stores a stream in SQLite exactly once, with a sink of its own; see sink.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

// catchUp starts with no checkpoints at all. The positions in the database say where to go on.
func catchUp(ctx context.Context, server *kinesistest.Server, path string) (err error) {
	s, err := open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.db.Close()) }()

	r, err := receiver.New(receiver.Config{
		Kinesis:     server.Client(),
		Stream:      server.Stream(),
		Checkpoints: memory.New(),
		ExactlyOnce: s,
		Until:       shard.Latest(),
		Logger:      shop.Logger(),
	})
	if err != nil {
		return err
	}
	if err := r.Run(ctx); err != nil {
		return err
	}

	var rows, orders int
	err = s.db.QueryRowContext(ctx, "SELECT count(*), count(DISTINCT CAST(data AS TEXT) ->> 'id') FROM records").Scan(&rows, &orders)
	if err != nil {
		return err
	}
	fmt.Printf("stored %d; the table has %d rows of %d orders\n", r.Stats().Rows, rows, orders)
	return nil
}

func run(ctx context.Context) (err error) {
	server, err := shop.Start()
	if err != nil {
		return err
	}
	defer server.Close()
	dir, err := os.MkdirTemp("", "weir-sqlite-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	path := filepath.Join(dir, "orders.db")
	if err := catchUp(ctx, server, path); err != nil {
		return err
	}
	server.Put(kinesistest.Record{PartitionKey: "600", Data: []byte(`{"id": 600}`)})
	return catchUp(ctx, server, path)
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
