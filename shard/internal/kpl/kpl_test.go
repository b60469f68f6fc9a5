package kpl

import (
	"bytes"
	"crypto/md5"
	"encoding/json"
	"errors"
	"math/big"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// vector is invented data that AWS's aws-kinesis-agg 4.2.8 encoded.
type vector struct {
	Name   string
	Data   []byte `json:"data_base64"`
	Expect []struct {
		Key     string  `json:"partition_key"`
		HashKey *string `json:"explicit_hash_key"`
		Data    []byte  `json:"data_base64"`
	}
}

func vectors(tb testing.TB) (all []vector) {
	text, err := os.ReadFile("testdata/kpl-vectors.json")
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	if err != nil || len(all) == 0 {
		tb.Fatalf("%d vectors: %v", len(all), err)
	}
	return all
}

func seal(message string) []byte {
	sum := md5.Sum([]byte(message))
	return slices.Concat([]byte(magic), []byte(message), sum[:])
}

func unpack(data []byte) (parts []Part, ok bool) {
	var a Aggregate
	ok = a.Open(data)
	for part := (Part{}); a.Next(&part); {
		parts = append(parts, part)
	}
	return parts, ok
}

func TestVectors(t *testing.T) {
	for _, v := range vectors(t) {
		parts, ok := unpack(v.Data)
		if !ok || len(parts) != len(v.Expect) {
			t.Fatalf("%s: %d parts (%t), want %d", v.Name, len(parts), ok, len(v.Expect))
		}
		for i, want := range v.Expect {
			got := parts[i]
			sameHash := want.HashKey == nil && got.HashKey == nil || want.HashKey != nil && *want.HashKey == string(got.HashKey)
			if got.Err != nil || string(got.Key) != want.Key || !bytes.Equal(got.Data, want.Data) || !sameHash {
				t.Errorf("%s, part %d: got %+v, want %+v", v.Name, i, got, want)
			}
		}
	}
}

const key, good = "\x0a\x01k", "\x1a\x05\x08\x00\x1a\x01x"

func TestWhatIsNoAggregate(t *testing.T) {
	wrongDigest := seal(key + good)
	wrongDigest[len(wrongDigest)-1]++
	for name, data := range map[string][]byte{
		"wrong magic":     append([]byte{0}, seal(key + good)[1:]...),
		"wrong digest":    wrongDigest,
		"no message":      seal(""),
		"cut message":     seal(key + good + good[:4]),
		"no key index":    seal(key + good + "\x1a\x03\x1a\x01x"),
		"no data":         seal(key + good + "\x1a\x02\x08\x00"),
		"tag without key": seal(key + "\x1a\x07\x08\x00\x1a\x01x\x22\x00"),
	} {
		if parts, ok := unpack(data); ok || len(parts) > 0 {
			t.Errorf("%s: taken for an aggregate of %d parts", name, len(parts))
		}
	}
}

func TestDamageStaysInItsPart(t *testing.T) {
	const badKey, badHashKey, tagged = "\x1a\x05\x08\x01\x1a\x01x", "\x1a\x07\x08\x00\x10\x00\x1a\x01x", "\x1a\x0a\x08\x00\x1a\x01x\x22\x03\x0a\x01t"
	parts, _ := unpack(seal(good + badKey + badHashKey + "\x48\x01" + tagged + key))
	want := []error{nil, ErrKeyIndex, ErrHashKeyIndex, nil}
	if !slices.EqualFunc(parts, want, func(p Part, err error) bool { return errors.Is(p.Err, err) && string(p.Data) == "x" }) {
		t.Errorf("got %+v, want the errors %v", parts, want)
	}
}

func TestRangeAgreesWithBigIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := Part{Key: rapid.SliceOf(rapid.Byte()).Draw(t, "key")}
		sum := md5.Sum(part.Key)
		h := new(big.Int).SetBytes(sum[:])
		if rapid.Bool().Draw(t, "explicit") {
			part = Part{HashKey: []byte(h.String())}
		}
		offset := rapid.SampledFrom([]int64{-1, 0, 1})
		first := new(big.Int).Add(h, big.NewInt(offset.Draw(t, "first")))
		last := new(big.Int).Add(h, new(big.Int).Lsh(big.NewInt(offset.Draw(t, "last")), rapid.UintRange(0, 90).Draw(t, "shift")))
		r, ok := ParseRange(first.String(), last.String())
		if got, err := r.Holds(&part); !ok || err != nil || got != (first.Cmp(h) <= 0 && h.Cmp(last) <= 0) {
			t.Fatalf("%s in [%s, %s]: %t, %v", h, first, last, got, err)
		}
	})
	all, _ := ParseRange("0", "340282366920938463463374607431768211455")
	for text, valid := range map[string]bool{
		"0": true, "340282366920938463463374607431768211455": true,
		"": false, "-1": false, "1x": false, "340282366920938463463374607431768211456": false, "3402823669209384634633746074317682114550": false,
	} {
		if holds, err := all.Holds(&Part{HashKey: []byte(text)}); holds != valid || (err == nil) != valid {
			t.Errorf("hash key %q: %t, %v", text, holds, err)
		}
	}
}

// The fuzzer changes the message, and the digest is made to fit.
func FuzzAggregate(f *testing.F) {
	for _, v := range vectors(f) {
		f.Add(v.Data[len(magic) : len(v.Data)-md5.Size])
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		data := seal(string(message))
		parts, ok := unpack(data)
		for _, p := range parts {
			if !ok || p.Data == nil || p.Key == nil && p.Err == nil {
				t.Fatalf("part %+v of an aggregate that opened: %t", p, ok)
			}
			for _, b := range [][]byte{p.Data, p.Key, p.HashKey} {
				if offset := cap(data) - cap(b); len(b) > 0 && &data[offset] != &b[0] {
					t.Fatalf("%q is not at offset %d of the aggregate", b, offset)
				}
			}
			_, _ = Range{}.Holds(&p)
		}
		// Protobuf messages concatenate.
		if twice, _ := unpack(seal(string(message) + string(message))); ok && len(twice) != 2*len(parts) {
			t.Fatalf("%d parts, and %d in the message twice", len(parts), len(twice))
		}
	})
}
