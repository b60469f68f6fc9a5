package kinesistest

import (
	"crypto/md5"
	"encoding/binary"
	"slices"
)

// Aggregate packs the partition keys and data of records into one payload, as
// the Kinesis Producer Library does. Put it as the Data of a record.
func Aggregate(records ...Record) []byte {
	// Protobuf tags: a field's number, shifted, and its wire type.
	const (
		keyTableTag = 1<<3 | 2
		recordTag   = 3<<3 | 2
		keyIndexTag = 1 << 3
		dataTag     = 3<<3 | 2
	)
	var keys, body []byte
	indexes := map[string]uint64{}
	for _, r := range records {
		index, ok := indexes[r.PartitionKey]
		if !ok {
			index = uint64(len(indexes))
			indexes[r.PartitionKey] = index
			keys = appendField(keys, keyTableTag, []byte(r.PartitionKey))
		}
		record := binary.AppendUvarint([]byte{keyIndexTag}, index)
		body = appendField(body, recordTag, appendField(record, dataTag, r.Data))
	}
	message := slices.Concat(keys, body)
	sum := md5.Sum(message)
	return slices.Concat([]byte{0xF3, 0x89, 0x9A, 0xC2}, message, sum[:])
}

func appendField(b []byte, tag byte, value []byte) []byte {
	return append(binary.AppendUvarint(append(b, tag), uint64(len(value))), value...)
}
