//go:build duckdb_arrow

// Duckdb runs SQL on each batch, which DuckDB takes in as Arrow records through package arrow18.
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/examples/internal/shop"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/arrow18"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
)

const (
	setUp     = `CREATE TABLE revenue (country VARCHAR PRIMARY KEY, orders BIGINT, total DECIMAL(18, 2))`
	eachBatch = `
		INSERT INTO revenue SELECT coalesce(country, '?'), count(*), coalesce(sum(price), 0) FROM batch GROUP BY ALL
		ON CONFLICT DO UPDATE SET orders = orders + excluded.orders, total = total + excluded.total`
	report = `SELECT string_agg(concat_ws(' ', country, orders, total), chr(10) ORDER BY country) FROM revenue`
)

// load puts the reader's rows in the temporary table "batch".
//
// Do not query the driver's view itself. It can be scanned only once, and with DuckDB 1.5.6 it gives
// wrong answers to anything but SELECT *: it ignores WHERE, and mixes up the columns.
func load(ctx context.Context, conn *sql.Conn, reader array.RecordReader) error {
	var release func()
	err := conn.Raw(func(raw any) error {
		arrow, err := duckdb.NewArrowFromConn(raw.(driver.Conn))
		if err == nil {
			release, err = arrow.RegisterView(reader, "records")
		}
		return err
	})
	if err != nil {
		return err
	}
	defer release()
	_, err = conn.ExecContext(ctx, "CREATE OR REPLACE TEMP TABLE batch AS SELECT * FROM records; DROP VIEW records")
	return err
}

func run(ctx context.Context, conn *sql.Conn) error {
	server, err := shop.Start()
	if err != nil {
		return err
	}
	defer server.Close()
	decoder, err := shop.Decoder()
	if err != nil {
		return err
	}
	if _, err := conn.ExecContext(ctx, setUp); err != nil {
		return err
	}

	r, err := receiver.New(receiver.Config{
		Kinesis:       server.Client(),
		Stream:        server.Stream(),
		Checkpoints:   memory.New(),
		Decoder:       decoder,
		BatchInterval: time.Second,
		Until:         shard.Latest(),
		Logger:        shop.Logger(),
		Sink: microbatch.SinkFunc(func(ctx context.Context, b *microbatch.Batch) error {
			reader, err := arrow18.NewReader(b)
			if err != nil {
				return err
			}
			defer reader.Release()
			if err := load(ctx, conn, reader); err != nil {
				return err
			}
			_, err = conn.ExecContext(ctx, eachBatch)
			return err
		}),
	})
	if err != nil {
		return err
	}
	if err := r.Run(ctx); err != nil {
		return err
	}

	var lines string
	if err := conn.QueryRowContext(ctx, report).Scan(&lines); err != nil {
		return err
	}
	fmt.Println(lines)
	return nil
}

// withDuckDB calls do with a connection to a new database in memory.
func withDuckDB(ctx context.Context, do func(context.Context, *sql.Conn) error) error {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false")
	if err != nil {
		return err
	}
	conn, err := db.Conn(ctx)
	if err == nil {
		err = errors.Join(do(ctx, conn), conn.Close())
	}
	return errors.Join(err, db.Close())
}

func main() {
	if err := withDuckDB(context.Background(), run); err != nil {
		log.Fatal(err)
	}
}
