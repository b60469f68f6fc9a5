package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/apache/arrow/go/v15/arrow/array"
	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/shard"
)

const (
	version = 1
	tables  = `
		CREATE TABLE origin (json TEXT NOT NULL);
		CREATE TABLE positions (shard_id TEXT PRIMARY KEY, json TEXT NOT NULL);
		CREATE TABLE records (shard_id TEXT, sequence_number TEXT, sub_sequence_number INTEGER, element INTEGER, data BLOB);
		INSERT INTO origin VALUES ('{}');`
)

// sink is a microbatch.ExactlyOnceSink for raw records. Its records table has no unique key: the check
// of positions in Commit is all that keeps a record from being stored twice.
type sink struct {
	db *sql.DB
}

func open(ctx context.Context, path string) (*sink, error) {
	// Each transaction takes the write lock as it begins, so what it reads holds until it commits.
	db, err := sql.Open("sqlite3", "file:"+url.PathEscape(path)+"?_txlock=immediate&_pragma=busy_timeout(30000)")
	if err != nil {
		return nil, err
	}
	s := &sink{db}
	err = s.transact(ctx, func(tx *sql.Tx) error {
		var found int
		if err := tx.QueryRow("PRAGMA user_version").Scan(&found); err != nil || found == version {
			return err
		}
		if found > version {
			return fmt.Errorf("%s has version %d of the tables: use a newer program", path, found)
		}
		_, err := tx.Exec(fmt.Sprintf("%s PRAGMA user_version = %d", tables, version))
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *sink) transact(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Bind stores the first origin that it is given, or one that replaces the stored stream.
func (s *sink) Bind(ctx context.Context, b microbatch.Binding) (held shard.Origin, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		state, err := readState(tx)
		if held = state.Origin; err != nil || !held.IsZero() && !held.Stream.Equal(b.Replace) {
			return err
		}
		held = b.Origin
		if _, err := tx.Exec("DELETE FROM positions"); err != nil {
			return err
		}
		return execJSON(tx, "UPDATE origin SET json = ?", held)
	})
	return held, err
}

// State reports every shard, which answers any query.
func (s *sink) State(ctx context.Context, _ microbatch.Query) (state microbatch.State, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		state, err = readState(tx)
		return err
	})
	return state, err
}

// Commit stores rows and positions in one transaction, if the batch starts where the database ends.
func (s *sink) Commit(ctx context.Context, b *microbatch.Batch) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		state, err := readState(tx)
		if err != nil {
			return err
		}
		if !state.Origin.Stream.Equal(b.Stream()) {
			return &shard.MismatchError{State: "the database", Stored: state.Origin.Stream, Current: b.Stream()}
		}
		var conflicts []string
		for _, r := range b.Ranges() {
			if state.Shards[r.Shard].Position != r.From {
				conflicts = append(conflicts, r.Shard)
			}
		}
		if conflicts != nil {
			return &microbatch.ConflictError{Shards: conflicts}
		}
		for _, r := range b.Ranges() {
			progress := shard.Progress{Position: r.To, ReadThrough: r.ReadThrough}
			if err := execJSON(tx, "REPLACE INTO positions (json, shard_id) VALUES (?, ?)", progress, r.Shard); err != nil {
				return err
			}
		}
		return insertRows(tx, b)
	})
}

func insertRows(tx *sql.Tx, b *microbatch.Batch) error {
	insert, err := tx.Prepare("INSERT INTO records VALUES (?, ?, ?, ?, ?)") // closed with tx
	if err != nil {
		return err
	}
	for _, r := range b.Records() {
		// The columns are in the order of blockgen.RowSchema.
		shards, sequences := r.Column(0).(*array.String), r.Column(1).(*array.String)
		subs, elements, data := r.Column(2).(*array.Int64), r.Column(3).(*array.Int32), r.Column(6).(*array.Binary)
		for i := range int(r.NumRows()) {
			if _, err := insert.Exec(shards.Value(i), sequences.Value(i), subs.Value(i), elements.Value(i), data.Value(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func readState(tx *sql.Tx) (state microbatch.State, err error) {
	var origin, positions []byte
	err = tx.QueryRow("SELECT json, (SELECT json_group_object(shard_id, json(json)) FROM positions) FROM origin").Scan(&origin, &positions)
	if err == nil {
		err = errors.Join(json.Unmarshal(origin, &state.Origin), json.Unmarshal(positions, &state.Shards))
	}
	return state, err
}

// execJSON runs a statement whose first argument is stored as JSON.
func execJSON(tx *sql.Tx, statement string, value any, rest ...any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = tx.Exec(statement, append([]any{string(text)}, rest...)...)
	}
	return err
}
