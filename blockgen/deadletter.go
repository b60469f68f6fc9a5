package blockgen

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/weir/weir/shard"
)

// DeadLetter is an event that could not be stored exactly. It owns its memory.
type DeadLetter struct {
	Shard        string
	Position     shard.Position
	Element      int
	PartitionKey *string // nil if the record has none
	Arrival      time.Time
	Reason       string
	Data         []byte
}

// MarshalJSON gives the object that a dataset stores as one line under _dead_letters.
func (d DeadLetter) MarshalJSON() ([]byte, error) {
	if d.Data == nil {
		d.Data = []byte{}
	}
	return json.Marshal(struct {
		Shard        string    `json:"shard_id"`
		Sequence     string    `json:"sequence_number"`
		SubSequence  int64     `json:"sub_sequence_number"`
		Element      int       `json:"element"`
		PartitionKey *string   `json:"partition_key"`
		Arrival      time.Time `json:"arrival_time"`
		Reason       string    `json:"reason"`
		Data         []byte    `json:"data_base64"`
	}{d.Shard, d.Position.Sequence(), d.Position.SubSequence(), d.Element, d.PartitionKey, d.Arrival.UTC(), d.Reason, d.Data})
}

// DeadLetterError stops a receiver whose job has not opted in to dead letters. The shard's rows before
// that record are written; none from that record on are.
type DeadLetterError struct {
	DeadLetter DeadLetter
}

func (e *DeadLetterError) Error() string {
	d := e.DeadLetter
	return fmt.Sprintf("%s: event %d of record %s cannot be decoded (%s): correct the schema, or set AcceptDeadLetters and handle Batch.DeadLetters",
		d.Shard, d.Element, d.Position, d.Reason)
}
