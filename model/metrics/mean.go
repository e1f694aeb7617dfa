package metrics

import (
	"math"
	"reflect"
)

// Mean averages every figure of one or more models of one task, on the same cases. Counts are rounded.
// An interval or a variance is then that of a typical model, not that of the mean.
func Mean(all []Metrics) Metrics {
	var values []reflect.Value
	for _, m := range all {
		values = append(values, reflect.ValueOf(m))
	}
	return average(values).Interface().(Metrics)
}

// average walks values of one shape together, so that no new field can be forgotten. What is no number is the first one's.
func average(all []reflect.Value) reflect.Value {
	first, mean := all[0], reflect.New(all[0].Type()).Elem()
	of := func(part func(reflect.Value) reflect.Value) reflect.Value {
		var parts []reflect.Value
		for _, v := range all {
			if v = part(v); v.IsValid() {
				parts = append(parts, v)
			}
		}
		return average(parts)
	}
	switch kind := first.Kind(); {
	case first.CanFloat() || first.CanInt():
		var sum float64
		for _, v := range all {
			sum += v.Convert(reflect.TypeFor[float64]()).Float()
		}
		if sum = ratio(sum, len(all)); first.CanInt() {
			sum = math.Round(sum)
		}
		return reflect.ValueOf(sum).Convert(first.Type())
	case kind == reflect.Struct:
		for i := range first.NumField() {
			mean.Field(i).Set(of(func(v reflect.Value) reflect.Value { return v.Field(i) }))
		}
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			mean = reflect.MakeSlice(first.Type(), first.Len(), first.Len())
		}
		for i := range first.Len() {
			mean.Index(i).Set(of(func(v reflect.Value) reflect.Value { return v.Index(i) }))
		}
	case kind == reflect.Map && !first.IsNil():
		mean = reflect.MakeMap(first.Type())
		for _, key := range first.MapKeys() {
			mean.SetMapIndex(key, of(func(v reflect.Value) reflect.Value { return v.MapIndex(key) }))
		}
	case kind == reflect.Pointer && !first.IsNil():
		mean = reflect.New(first.Type().Elem())
		mean.Elem().Set(of(reflect.Value.Elem))
	default:
		return first
	}
	return mean
}
