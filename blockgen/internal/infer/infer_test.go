package infer

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"pgregory.net/rapid"

	"github.com/weir/weir/blockgen/internal/coltype"
	"github.com/weir/weir/blockgen/internal/jsoncol"
	"github.com/weir/weir/blockgen/internal/jsongen"
	"github.com/weir/weir/blockgen/internal/jsontext"
)

var reserved = []string{coltype.Rescued, "_element"}

// checked infers a schema, and fails unless it is valid, repeatable and fits the sample.
func checked(t interface{ Fatalf(string, ...any) }, payloads ...[]byte) (*coltype.Type, error) {
	schema, err := Schema(payloads, reserved)
	if err != nil {
		return nil, err
	}
	if err := coltype.Check(schema, reserved); err != nil {
		t.Fatalf("%q: %v", payloads, err)
	}
	if again, _ := Schema(payloads, reserved); !reflect.DeepEqual(again, schema) {
		t.Fatalf("%q gives two schemas", payloads)
	}
	b := jsoncol.NewPlan(schema).NewBuilder(memory.DefaultAllocator, 0, 0)
	for _, payload := range payloads {
		_, rejected := b.Append(payload, 0)
		for _, r := range rejected {
			if strings.HasPrefix(r.Reason, "column ") && !strings.Contains(r.Reason, jsontext.BadUTF8) && !strings.Contains(r.Reason, jsontext.LoneSurrogate) {
				t.Fatalf("%s rejects %q: %s", coltype.Format(schema), payload, r.Reason)
			}
		}
	}
	return schema, nil
}

func TestTypes(t *testing.T) {
	var many []string
	for i := range maxFields + 1 {
		many = append(many, fmt.Sprintf(`{"k%d":%d}`, i, i))
	}
	for _, c := range [][]string{
		{`"int64"`, `1`, `null`, `""`, `9007199254740993`},
		{`"float64"`, `1`, `2.5`, `NaN`},
		{`"decimal(38,0)"`, `1`, `18446744073709551615`},
		{`"string"`, `9007199254740993`, `0.5`},
		{`"string"`, `1`, `"2"`},
		{`"string"`, `1`, `true`},
		{`"string"`, `""`},
		{`"bool"`, `true`},
		{`"date"`, `"2024-01-31"`},
		{`"timestamp"`, `"2024-01-31"`, `"2024-01-31 23:59:59+01"`},
		{`"string"`, `"2024-01-31"`, `"2024-01-31-7"`},
		{`"string"`, `"2024-01-31 1234"`},
		{`["float64"]`, `[]`, `[1,null]`, `[1.5]`},
		{`["string"]`, `[]`},
		{`"json"`, `{}`},
		{`"json"`, `[1]`, `1`},
		{`{"a":"float64","b":"bool"}`, `{"a":1,"n":null,"":1}`, `{"b":true,"A":1.5}`},
		{`"map<int64>"`, `{"17":1}`, `{"42":2}`},
		{`"map<json>"`, `{"17":1,"":[]}`},
		{`[[[[[[[["json"]]]]]]]]`, strings.Repeat("[", 100) + strings.Repeat("]", 100)},
		append([]string{`"map<int64>"`}, many...),
	} {
		var payloads [][]byte
		for _, value := range c[1:] {
			payloads = append(payloads, []byte(`{"v":`+value+`,"_ELEMENT":1,"never":null}`), []byte("not JSON"))
		}
		schema, err := checked(t, payloads...)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(string(coltype.Format(schema))), ""); got != `{"v":`+c[0]+`}` {
			t.Errorf("%.80s: got %s, want %s", c[1:], got, c[0])
		}
	}
}

func TestKeepsTheCommonestColumns(t *testing.T) {
	var payloads [][]byte
	for i := range 2 * maxColumns {
		payloads = append(payloads, fmt.Appendf(nil, `{"k%d":1}`, i))
	}
	schema, err := checked(t, append(payloads, []byte(`{"id":1}{"id":2}`))...)
	if err != nil || len(schema.Fields) != maxColumns || schema.Fields[0].Name != "id" {
		t.Errorf("got %v, %v", schema, err)
	}
}

func TestSampleWithoutJSON(t *testing.T) {
	for sample, want := range map[string]string{"": "holds no events", "a,b\n1,2": `holds no JSON objects (not a JSON object: "a,b`, "[1]": "holds no JSON objects", "\x1f\x8b": "damaged gzip"} {
		if _, err := checked(t, []byte(sample)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", sample, err, want)
		}
	}
}

func TestSchemaFitsItsSample(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var payloads [][]byte
		for range 2 {
			schema := jsongen.Schema(t)
			for range rapid.IntRange(1, 4).Draw(t, "events") {
				payloads = append(payloads, []byte(jsongen.Event(t, schema)))
			}
		}
		if _, err := checked(t, payloads...); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzSchema(f *testing.F) {
	f.Add([]byte(`{"a":1,"b":{"1":"2024-01-31","2":""},"c":[{"d":1.5}]}` + "\n" + `[{"A":1e999,"b":{"*":1},"c":[],"c":[{"D":null}]}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := checked(t, data); err != nil && !strings.HasPrefix(err.Error(), "the sample holds no") {
			t.Fatal(err)
		}
	})
}
