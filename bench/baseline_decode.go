package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// rowDecoder turns a payload into one row of its fields.
type rowDecoder struct {
	fields []arrow.Field
	append func(columns []array.Builder, data []byte) error
}

func baselineDecoder(j job) rowDecoder {
	switch {
	case !j.Typed:
		return rowDecoder{[]arrow.Field{{Name: "data", Type: arrow.BinaryTypes.Binary}}, appendRaw}
	case j.Workload.Payload == wideEvents:
		return wideDecoder()
	default:
		return rowDecoder{eventFields, appendEvent}
	}
}

func appendRaw(columns []array.Builder, data []byte) error {
	columns[0].(*array.BinaryBuilder).Append(data)
	return nil
}

// event has pointers only where a key can be missing.
type event struct {
	ID       int64     `json:"id"`
	TS       time.Time `json:"ts"`
	UserID   int64     `json:"user_id"`
	Session  string    `json:"session"`
	Type     string    `json:"type"`
	URL      string    `json:"url"`
	Country  string    `json:"country"`
	Price    *float64  `json:"price"`
	Quantity *int32    `json:"quantity"`
	Mobile   bool      `json:"mobile"`
	Tags     []string  `json:"tags"`
	Geo      *struct {
		Lat float64 `json:"lat"`
		Lon float64 `json:"lon"`
	} `json:"geo"`
	Note string `json:"note"`
}

func nullable(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

var (
	stringType  = arrow.BinaryTypes.String
	int64Type   = arrow.PrimitiveTypes.Int64
	float64Type = arrow.PrimitiveTypes.Float64
	boolType    = arrow.FixedWidthTypes.Boolean

	eventFields = []arrow.Field{
		nullable("id", int64Type),
		nullable("ts", arrow.FixedWidthTypes.Timestamp_us),
		nullable("user_id", int64Type),
		nullable("session", stringType),
		nullable("type", stringType),
		nullable("url", stringType),
		nullable("country", stringType),
		nullable("price", float64Type),
		nullable("quantity", arrow.PrimitiveTypes.Int32),
		nullable("mobile", boolType),
		nullable("tags", arrow.ListOf(stringType)),
		nullable("geo", arrow.StructOf(nullable("lat", float64Type), nullable("lon", float64Type))),
		nullable("note", stringType),
		nullable("_rescued", stringType),
	}
)

func appendEvent(columns []array.Builder, data []byte) error {
	var e event
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	columns[0].(*array.Int64Builder).Append(e.ID)
	columns[1].(*array.TimestampBuilder).Append(arrow.Timestamp(e.TS.UnixMicro()))
	columns[2].(*array.Int64Builder).Append(e.UserID)
	columns[3].(*array.StringBuilder).Append(e.Session)
	columns[4].(*array.StringBuilder).Append(e.Type)
	columns[5].(*array.StringBuilder).Append(e.URL)
	columns[6].(*array.StringBuilder).Append(e.Country)
	appendOptional(columns[7].(*array.Float64Builder), e.Price)
	appendOptional(columns[8].(*array.Int32Builder), e.Quantity)
	columns[9].(*array.BooleanBuilder).Append(e.Mobile)
	tags := columns[10].(*array.ListBuilder)
	tags.Append(e.Tags != nil)
	for _, tag := range e.Tags {
		tags.ValueBuilder().(*array.StringBuilder).Append(tag)
	}
	if geo := columns[11].(*array.StructBuilder); e.Geo == nil {
		geo.AppendNull()
	} else {
		geo.Append(true)
		geo.FieldBuilder(0).(*array.Float64Builder).Append(e.Geo.Lat)
		geo.FieldBuilder(1).(*array.Float64Builder).Append(e.Geo.Lon)
	}
	columns[12].(*array.StringBuilder).Append(e.Note)
	columns[13].AppendNull()
	return nil
}

type builderOf[T any] interface {
	Append(T)
	AppendNull()
}

func appendOptional[T any](b builderOf[T], value *T) {
	if value == nil {
		b.AppendNull()
	} else {
		b.Append(*value)
	}
}

// wideDecoder builds at run time the struct of 100 fields that a user would
// write out. encoding/json treats both alike.
func wideDecoder() rowDecoder {
	kinds := map[string]struct {
		arrow arrow.DataType
		field reflect.Type
	}{
		"int64":   {int64Type, reflect.TypeFor[*int64]()},
		"float64": {float64Type, reflect.TypeFor[*float64]()},
		"string":  {stringType, reflect.TypeFor[*string]()},
		"bool":    {boolType, reflect.TypeFor[*bool]()},
	}
	var fields []arrow.Field
	var members []reflect.StructField
	for i := range wideColumns {
		name, kind := wideColumn(i)
		fields = append(fields, nullable(name, kinds[kind].arrow))
		members = append(members, reflect.StructField{
			Name: strings.ToUpper(name), Type: kinds[kind].field, Tag: reflect.StructTag(fmt.Sprintf("json:%q", name)),
		})
	}
	pointer := reflect.New(reflect.StructOf(members))
	row := pointer.Elem()
	return rowDecoder{append(fields, nullable("_rescued", stringType)), func(columns []array.Builder, data []byte) error {
		row.SetZero()
		if err := json.Unmarshal(data, pointer.Interface()); err != nil {
			return err
		}
		for i, column := range columns[:wideColumns] {
			switch value := row.Field(i).Interface().(type) {
			case *int64:
				appendOptional(column.(*array.Int64Builder), value)
			case *float64:
				appendOptional(column.(*array.Float64Builder), value)
			case *string:
				appendOptional(column.(*array.StringBuilder), value)
			case *bool:
				appendOptional(column.(*array.BooleanBuilder), value)
			}
		}
		columns[wideColumns].AppendNull()
		return nil
	}}
}
