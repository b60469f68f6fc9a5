package coltype

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// FromStruct returns the Object for the JSON that encoding/json makes of a struct. It is not checked yet.
func FromStruct(rt reflect.Type) (*Type, error) {
	t, err := fromGo(rt, "", nil)
	if indirect(rt).Kind() != reflect.Struct || err == nil && t.Kind != Object {
		return nil, fmt.Errorf("%s does not describe columns: use a struct with exported fields and no marshalling method", rt)
	}
	return t, err
}

func indirect(rt reflect.Type) reflect.Type {
	for range MaxDepth { // a pointer type can point to itself
		if rt.Kind() == reflect.Pointer {
			rt = rt.Elem()
		}
	}
	return rt
}

func fromGo(rt reflect.Type, path string, outer []reflect.Type) (*Type, error) {
	rt = indirect(rt)
	if slices.Contains(outer, rt) {
		return nil, fmt.Errorf("column %q: the type %s contains itself: tag the field `weir:\"json\"`", path, rt)
	}
	outer = append(outer, rt)
	switch pointer := reflect.PointerTo(rt); {
	case rt == reflect.TypeFor[time.Time]():
		return &Type{Kind: Timestamp}, nil
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()):
		return &Type{Kind: JSON}, nil
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &Type{Kind: String}, nil
	}
	switch rt.Kind() {
	case reflect.String:
		return &Type{Kind: String}, nil
	case reflect.Bool:
		return &Type{Kind: Bool}, nil
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Uint8, reflect.Uint16:
		return &Type{Kind: Int32}, nil
	case reflect.Int, reflect.Int64, reflect.Uint32:
		return &Type{Kind: Int64}, nil
	case reflect.Uint, reflect.Uint64:
		return &Type{Kind: Decimal, Precision: 20}, nil
	case reflect.Float32, reflect.Float64:
		return &Type{Kind: Float64}, nil
	case reflect.Interface:
		return &Type{Kind: JSON}, nil
	case reflect.Slice, reflect.Array:
		elem, err := fromGo(rt.Elem(), path, outer)
		if err == nil && rt.Kind() == reflect.Slice && rt.Elem().Kind() == reflect.Uint8 && elem.Kind == Int32 {
			return &Type{Kind: Binary}, nil
		}
		return &Type{Kind: List, Elem: elem}, err
	case reflect.Map:
		elem, err := fromGo(rt.Elem(), path, outer)
		return &Type{Kind: Map, Elem: elem}, err
	case reflect.Struct:
		return fromStruct(rt, path, outer)
	default:
		return nil, fmt.Errorf("column %q: JSON has no value of the type %s: tag the field `json:\"-\"`", path, rt)
	}
}

// goField is a struct's field, or one promoted from a struct that it embeds.
type goField struct {
	reflect.StructField
	key    string
	depth  int
	tagged bool
}

func goFields(rt reflect.Type, embedding []reflect.Type) (fields []goField) {
	embedding = append(embedding, rt)
	for f := range rt.Fields() {
		tag := f.Tag.Get("json")
		key, _, _ := strings.Cut(tag, ",")
		embedded := f.Anonymous && indirect(f.Type).Kind() == reflect.Struct
		switch {
		case tag == "-" || !f.IsExported() && !embedded:
		case key != "":
			fields = append(fields, goField{f, key, len(embedding), true})
		case !embedded:
			fields = append(fields, goField{f, f.Name, len(embedding), false})
		case !slices.Contains(embedding, indirect(f.Type)):
			fields = append(fields, goFields(indirect(f.Type), embedding)...)
		}
	}
	return fields
}

func fromStruct(rt reflect.Type, path string, outer []reflect.Type) (*Type, error) {
	object := &Type{Kind: Object}
	fields := goFields(rt, nil)
	for _, f := range fields {
		hidden := slices.ContainsFunc(fields, func(g goField) bool {
			return g.key == f.key && (g.depth < f.depth || g.depth == f.depth && g.tagged && !f.tagged)
		})
		if hidden {
			continue
		}
		var t *Type
		var err error
		if name, ok := f.Tag.Lookup("weir"); ok {
			t, err = parseName(name, Join(path, f.key), 0)
		} else {
			t, err = fromGo(f.Type, Join(path, f.key), outer)
		}
		if err != nil {
			return nil, err
		}
		object.Fields = append(object.Fields, Field{f.key, t})
	}
	return object, nil
}
