package wire

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/schemas"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"pgregory.net/rapid"

	"github.com/weir/weir/internal/bufpool"
)

var (
	protocol  = kinesis.New(kinesis.Options{}).Options().Protocol
	operation = smithy.NewOperationSchema(schemas.GetRecords, schemas.GetRecordsInput, schemas.GetRecordsOutput)
)

func sdkDecode(body []byte) (*kinesis.GetRecordsOutput, error) {
	var out kinesis.GetRecordsOutput
	response := &smithyhttp.Response{Response: &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}}
	return &out, protocol.DeserializeResponse(context.Background(), operation, kinesis.TypeRegistry, response, &out)
}

// decode gives all that an answer says, with or without the scanner, and how many records that took.
func decode(body []byte, scan bool) (records []string, rest *kinesis.GetRecordsOutput, scanned int, err error) {
	var r Records
	defer r.Release()
	if scan {
		r.Buf = append(bufpool.Get(len(body))[:0], body...)
		left, err := r.Scan()
		if err != nil {
			return nil, nil, 0, err
		}
		body, _ = io.ReadAll(left)
		scanned = r.Len()
	}
	if rest, err = sdkDecode(body); err != nil {
		return nil, nil, 0, err
	}
	if err := r.Finish(rest.Records); err != nil {
		return nil, nil, 0, err
	}
	rest.Records = nil
	for _, e := range r.Entries() {
		records = append(records, fmt.Sprintf("%s %q %t %q %d", e.Sequence.In(r.Buf), e.Key.In(r.Buf), e.Key.Len < 0, e.Data.In(r.Buf), e.Arrival))
	}
	return records, rest, scanned, nil
}

func agree(t interface{ Fatalf(string, ...any) }, body []byte) (scanned int) {
	want, wantRest, _, wantErr := decode(body, false)
	got, gotRest, scanned, gotErr := decode(body, true)
	if (wantErr == nil) != (gotErr == nil) || !slices.Equal(got, want) || !reflect.DeepEqual(gotRest, wantRest) {
		t.Fatalf("%q:\nscanner: %q %+v %v\nSDK:     %q %+v %v", body, got, gotRest, gotErr, want, wantRest, wantErr)
	}
	return scanned
}

const (
	plain = `{"ApproximateArrivalTimestamp":1.706745599123E9,"Data":"aGk=","PartitionKey":"k","SequenceNumber":"49590338271490256608559692538361571095921575989136588898"}`
	long  = "QUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVphYmNkZWZnaGlqa2xtbm9wcXJzdHV2d3h5ejAxMjM0NTY3ODkrL0FCQ0RFRkdISUpLTE1OT1BRUlNU"
)

func between(record string) string {
	return `{"MillisBehindLatest":7,"Records":[` + plain + `,` + record + `,` + plain + `],"NextShardIterator":"it"}`
}

// samples maps answers to the number of records that the scanner takes from a valid one.
var samples = map[string]int{
	``: 0, `{}`: 0, `{"Records":[]}`: 0, `{"Records":null}`: 0,
	`{"Records":[` + plain + `]}`:                           1,
	`{"Records":[` + plain + `,]}`:                          0,
	`{"Rec\u006frds":[` + plain + `]}`:                      0,
	`{"Records":[` + plain + `],"Records":[` + plain + `]}`: 1,
	`{"x":{"Records":[` + plain + `]},"ChildShards":[{"ShardId":"a\"],","ParentShards":["b"]}],"Records":[` + plain + `]}`: 1,
	between(plain): 3,
	between(" {\n\"SequenceNumber\" : \"1\" ,\t\"Data\" :\r\"" + long + "\" } "):                           3,
	between(`{"Data":"","SequenceNumber":"1","PartitionKey":null,"EncryptionType":"KMS","New":null}`):      3,
	between(`{"Data":"\/\/8\u003d","SequenceNumber":"1","PartitionKey":"\"\\\n\u00e9\ud83d\udd11é"}`):      3,
	between(`{"Data":"","SequenceNumber":"1","PartitionKey":"","ApproximateArrivalTimestamp":1706745599}`): 3,
	between(`{"Data":"","SequenceNumber":"1","ApproximateArrivalTimestamp":1706745599.1229999065}`):        3,
	between(`{"Data":"","SequenceNumber":"1","ApproximateArrivalTimestamp":1.7e+09}`):                      1,
	between(`{"Data":"","SequenceNumber":"1","PartitionKey":"\ud83d"}`):                                    1,
	between(`{"Data":"","SequenceNumber":"1","New":{"a":[1,2]}}`):                                          1,
	between(`{"D\u0061ta":"aGk=","Data":"","SequenceNumber":"1"}`):                                         1,
	between(`{"Data":null,"SequenceNumber":"1"}`):                                                          1,
	between(`null`): 0,
	between(`{"Data":"!","Data":"","SequenceNumber":"1"}`):               0,
	between(`{"Data":"aGk","SequenceNumber":"1"}`):                       0,
	between("{\"Data\":\"aG\n\n\n\nk=\",\"SequenceNumber\":\"1\"}"):      0,
	between(`{"Data":"` + long + `*` + long + `","SequenceNumber":"1"}`): 0,
	between(`{"Data":"","SequenceNumber":"1234567:90"}`):                 0,
	between(`{"Data":""}`): 0,
}

func TestScanAgreesWithSDK(t *testing.T) {
	for body, want := range samples {
		if got := agree(t, []byte(body)); got != want {
			t.Errorf("%s: the scanner took %d records, want %d", body, got, want)
		}
		for n := range len(body) {
			agree(t, []byte(body[:n]))
		}
	}
}

// Random data of every length crosses each boundary between the vector decoder and the plain one.
func TestScanTakesGeneratedAnswers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		space := rapid.SampledFrom([]string{"", "", " ", "\n\t"})
		records := make([]string, rapid.IntRange(1, 5).Draw(t, "records"))
		for i := range records {
			n := rapid.IntRange(0, 400).Draw(t, "size")
			data := base64.StdEncoding.EncodeToString(rapid.SliceOfN(rapid.Byte(), n, n).Draw(t, "data"))
			if rapid.Bool().Draw(t, "escape") {
				data = strings.NewReplacer("/", `\/`, "=", `\u003d`).Replace(data)
			}
			seconds := float64(rapid.Int64Range(1e12, 4e12).Draw(t, "ms")) / 1e3
			format := rapid.SampledFrom([]string{"%.3f", "%.0f", "%.9f", "%.12E"}).Draw(t, "format")
			members := rapid.Permutation([]string{
				`"Data":` + space.Draw(t, "space") + `"` + data + `"`,
				`"SequenceNumber"` + space.Draw(t, "space") + `:"` + rapid.StringMatching(`[1-9][0-9]{0,128}`).Draw(t, "sequence") + `"`,
				`"PartitionKey":"` + rapid.StringMatching(`([a-zé🔑]|\\[nt"\\]|\\u00[0-9a-f]{2})*`).Draw(t, "key") + `"`,
				`"ApproximateArrivalTimestamp":` + strings.Replace(fmt.Sprintf(format, seconds), "E+0", "E", 1),
				`"EncryptionType":"NONE"`,
			}).Draw(t, "members")
			records[i] = "{" + strings.Join(members, ","+space.Draw(t, "space")) + "}"
		}
		if got := agree(t, []byte(`{"Records":[`+strings.Join(records, ",")+`],"MillisBehindLatest":0}`)); got != len(records) {
			t.Fatalf("the scanner took %d of %d records", got, len(records))
		}
	})
}

func FuzzScan(f *testing.F) {
	for body := range samples {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) { agree(t, body) })
}

func fullAnswer(records, size int) []byte {
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, size)
	body := []byte(`{"MillisBehindLatest":0,"NextShardIterator":"it","Records":[`)
	for i := range records {
		_, _ = random.Read(data)
		body = fmt.Appendf(body, `{"ApproximateArrivalTimestamp":1.706745599%03dE9,"Data":"%s","PartitionKey":"user-%d","SequenceNumber":"4959033827149025660855969253836157109592157598913%07d"},`,
			i%1000, base64.StdEncoding.EncodeToString(data), i, i)
	}
	return append(body[:len(body)-1], "]}"...)
}

func scanCopy(tb testing.TB, body []byte, want int) {
	r := Records{Buf: append(bufpool.Get(len(body))[:0], body...)}
	if _, err := r.Scan(); err != nil || r.Len() != want {
		tb.Fatalf("scanned %d records: %v", r.Len(), err)
	}
	r.Release()
}

func TestScanDoesNotAllocateForRecords(t *testing.T) {
	body := fullAnswer(1000, 290)
	if n := testing.AllocsPerRun(10, func() { scanCopy(t, body, 1000) }); n > 20 {
		t.Errorf("%v allocations for 1,000 records", n)
	}
}

func BenchmarkDecode(b *testing.B) {
	const records = 10_000
	body := fullAnswer(records, 290)
	run := func(name string, decode func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				decode(b)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*records), "ns/record")
		})
	}
	run("scanner", func(b *testing.B) { scanCopy(b, body, records) })
	run("sdk", func(b *testing.B) {
		if _, err := sdkDecode(body); err != nil {
			b.Fatal(err)
		}
	})
}
