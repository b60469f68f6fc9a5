// Parquet lands a stream as Parquet micro-batches, exactly once, in Hive partitions.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/microbatch/dataset"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

// land writes what the stream holds, and returns how many rows were new to the folder.
func land(ctx context.Context, server *kinesistest.Server, out string) (rows int64, err error) {
	decoder, err := shop.Decoder()
	if err != nil {
		return 0, err
	}
	files, err := dataset.Open(ctx, dataset.Config{
		Storage:     dataset.Disk(out), // on AWS: dataset.S3(s3.NewFromConfig(cfg), bucket, prefix)
		PartitionBy: "day(ts),country",
		Logger:      shop.Logger(),
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, files.Close()) }()

	r, err := receiver.New(receiver.Config{
		Kinesis:       server.Client(),
		Stream:        server.Stream(),
		Checkpoints:   memory.New(), // may be lost: the dataset stores positions with its files
		Decoder:       decoder,
		ExactlyOnce:   files,
		BatchInterval: time.Second,
		Until:         shard.Latest(),
		Logger:        shop.Logger(),
	})
	if err != nil {
		return 0, err
	}
	err = r.Run(ctx)
	return r.Stats().Rows, err
}

func run(ctx context.Context) error {
	server, err := shop.Start()
	if err != nil {
		return err
	}
	defer server.Close()

	// A dataset belongs to one stream, and the embedded stream is a new one each time.
	out, err := os.MkdirTemp("", "weir-orders-")
	if err != nil {
		return err
	}
	rows, err := land(ctx, server, out)
	if err != nil {
		return err
	}
	fmt.Printf("%d rows landed. Try this in DuckDB:\n", rows)
	fmt.Printf("  SELECT country, sum(price) FROM '%s/**/*.parquet' GROUP BY ALL;\n", out)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
