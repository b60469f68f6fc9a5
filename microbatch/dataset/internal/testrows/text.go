package testrows

import (
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// Lines renders each row of the records exactly, through Arrow's own accessors. DuckDB gives the same
// text for the expression from SQL.
func Lines(records ...arrow.Record) []string {
	var lines []string
	for _, r := range records {
		cells := make([]string, r.NumCols())
		for row := range int(r.NumRows()) {
			for c, column := range r.Columns() {
				cells[c] = text(column, row)
			}
			lines = append(lines, strings.Join(cells, ","))
		}
	}
	return lines
}

func text(a arrow.Array, i int) string {
	if a.IsNull(i) {
		return "null"
	}
	var items []string
	switch a := a.(type) {
	case *array.Struct:
		for f := range a.NumField() {
			items = append(items, text(a.Field(f), i))
		}
		return "{" + strings.Join(items, ",") + "}"
	case array.ListLike:
		for j, end := a.ValueOffsets(i); j < end; j++ {
			items = append(items, text(a.ListValues(), int(j)))
		}
		return "[" + strings.Join(items, ",") + "]"
	case *array.String:
		return fmt.Sprintf("x%X", a.Value(i))
	case *array.Binary:
		return fmt.Sprintf("x%X", a.Value(i))
	case *array.Float32:
		return float(float64(a.Value(i)))
	case *array.Float64:
		return float(a.Value(i))
	case *array.Decimal128:
		return a.Value(i).BigInt().String()
	case *array.Date32:
		return fmt.Sprint(int32(a.Value(i)))
	case *array.Timestamp:
		return fmt.Sprint(int64(a.Value(i)))
	}
	return a.ValueStr(i)
}

func float(v float64) string {
	if math.IsNaN(v) {
		return "nan"
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%.16e", v), "+"))
}

// SQL returns DuckDB's expression for a line of Lines.
func SQL(schema *arrow.Schema) string { return joinFields("", schema.Fields(), 0) }

func joinFields(parent string, fields []arrow.Field, depth int) string {
	items := make([]string, len(fields))
	for i, f := range fields {
		items[i] = expression(fmt.Sprintf(`%s"%s"`, parent, f.Name), f.Type, depth)
	}
	return "concat_ws(',', " + strings.Join(items, ", ") + ")"
}

func expression(x string, t arrow.DataType, depth int) string {
	e := x + "::VARCHAR"
	switch t := t.(type) {
	case *arrow.StructType:
		e = "'{' || " + joinFields("("+x+").", t.Fields(), depth) + " || '}'"
	case arrow.ListLikeType:
		list, item := x, fmt.Sprint("item", depth)
		if t.ID() == arrow.MAP {
			list = "map_entries(" + x + ")"
		}
		e = fmt.Sprintf("'[' || coalesce(list_aggr(list_transform(%s, lambda %s: %s), 'string_agg', ','), '') || ']'", list, item, expression(item, t.Elem(), depth+1))
	case *arrow.StringType, *arrow.BinaryType:
		e = "'x' || hex(" + x + ")"
	case *arrow.Float32Type, *arrow.Float64Type:
		e = fmt.Sprintf("CASE WHEN isnan(%s) THEN 'nan' ELSE printf('%%.16e', %[1]s::DOUBLE) END", x)
	case *arrow.Decimal128Type:
		e = "replace(" + e + ", '.', '')::HUGEINT::VARCHAR"
	case *arrow.Date32Type:
		e = "(" + x + " - DATE '1970-01-01')::VARCHAR"
	case *arrow.TimestampType:
		e = fmt.Sprintf("epoch_%s(%s)::VARCHAR", t.Unit, x)
	}
	return fmt.Sprintf("CASE WHEN %s IS NULL THEN 'null' ELSE %s END", x, e)
}
