package commitlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/weir/weir/microbatch/dataset/internal/storage"
	"github.com/weir/weir/retry"
)

// version is that of entries and snapshots.
const version = 1

// An entry or a snapshot is a JSON object whose first member is the checksum of the bytes after it.
const (
	header     = `{"crc32c":"%08x",`
	headerSize = len(`{"crc32c":"00000000",`)
)

var errChecksum = errors.New("its checksum does not match")

// DamageError means that an entry or a snapshot is not what a writer left there.
type DamageError struct {
	Location string
	Err      error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged (%v): restore it from a backup or an earlier version of the object, and do not delete it; without one, replay the stream into a new folder. `weir verify` lists all faults", e.Location, e.Err)
}

// NewerError means that a later release has written to the dataset.
type NewerError struct {
	Location string
	Version  int
	intact   bool
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format version %d, and this release of weir reads up to %d: upgrade weir", e.Location, e.Version, version)
}

func damaged(location string, err error) error {
	return retry.Permanent(&DamageError{Location: location, Err: err})
}

func frame[T Entry | snapshot](v *T) ([]byte, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	body = append(body[1:], '\n')
	data := fmt.Appendf(make([]byte, 0, headerSize+len(body)), header, crc32.Checksum(body, storage.Castagnoli))
	return append(data, body...), nil
}

// unframe decodes data into v, whose version field is at stored.
func unframe[T Entry | snapshot](location string, data []byte, v *T, stored *int) error {
	intact := len(data) > headerSize &&
		string(data[:headerSize]) == fmt.Sprintf(header, crc32.Checksum(data[headerSize:], storage.Castagnoli))
	err := json.Unmarshal(data, v)
	if err != nil { // a later version may have other types under the same names
		var only struct {
			Version int `json:"version"`
		}
		_ = json.Unmarshal(data, &only)
		*stored = only.Version
	}
	switch {
	case *stored > version:
		return retry.Permanent(&NewerError{Location: location, Version: *stored, intact: intact})
	case !intact:
		return damaged(location, errChecksum)
	case err != nil:
		return damaged(location, err)
	case *stored < 1:
		return damaged(location, errors.New("it has no format version"))
	}
	return nil
}

func decodeEntry(location string, slot int64, data []byte) (*Entry, error) {
	e := &Entry{size: int64(len(data))}
	if err := unframe(location, data, e, &e.Version); err != nil {
		return nil, err
	}
	if e.Slot != slot {
		return nil, damaged(location, fmt.Errorf("it holds entry %d", e.Slot))
	}
	if err := e.validate(); err != nil {
		return nil, damaged(location, err)
	}
	return e, nil
}
