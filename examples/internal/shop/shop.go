// Package shop gives the examples a stream to read: an in-process Kinesis endpoint that holds five
// minutes of a web shop's orders.
package shop

import (
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/weir/weir/blockgen"
	"github.com/weir/weir/shard/kinesistest"
)

// Orders is the number of records in the stream.
const Orders = 600

// Start returns the endpoint, which the caller closes. Its stream has two shards, and records such as
//
//	{"id": 7, "ts": "2026-01-31T10:00:03.5Z", "country": "JP", "price": 1.99}
func Start() (*kinesistest.Server, error) {
	server, err := kinesistest.Start(kinesistest.Config{Stream: "orders", Shards: 2})
	if err != nil {
		return nil, err
	}
	opening := time.Date(2026, 1, 31, 10, 0, 0, 0, time.UTC)
	for id := range Orders {
		ts := opening.Add(time.Duration(id) * time.Second / 2).Format(time.RFC3339Nano)
		country := []string{"DE", "JP", "NZ"}[id%3]
		order := fmt.Appendf(nil, `{"id": %d, "ts": %q, "country": %q, "price": %d.99}`, id, ts, country, 1+id%7)
		server.Put(kinesistest.Record{PartitionKey: fmt.Sprint(id), Data: order})
	}
	return server, nil
}

// Decoder turns orders into typed columns.
func Decoder() (blockgen.Decoder, error) {
	schema, err := blockgen.ParseSchema([]byte(`{"id": "int64", "ts": "timestamp", "country": "string", "price": "decimal(12,2)"}`))
	if err != nil {
		return nil, err
	}
	return blockgen.JSON(schema)
}

// Logger shows warnings and errors only, which leaves the terminal to an example's results.
func Logger() logrus.FieldLogger {
	logger := logrus.New()
	logger.SetLevel(logrus.WarnLevel)
	return logger
}
