package onnx

import (
	"encoding/binary"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file encodes the messages of onnx.proto, whose field numbers these are.

// A message is a protobuf message in pieces, so that nesting it copies no weights.
type message [][]byte

func (m message) number(field protowire.Number, value int) message {
	return append(m, protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

func (m message) numbers(field protowire.Number, values []int) message {
	for _, value := range values {
		m = m.number(field, value)
	}
	return m
}

func (m message) text(field protowire.Number, texts ...string) message {
	for _, text := range texts {
		m = m.nested(field, message{[]byte(text)})
	}
	return m
}

func (m message) nested(field protowire.Number, inner message) message {
	length := 0
	for _, piece := range inner {
		length += len(piece)
	}
	m = append(m, protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(length)))
	return append(m, inner...)
}

// The element types of a TensorProto.
const floatType, int64Type = 1, 7

func tensorProto(name string, elementType int, dims []int, raw []byte) message {
	const dimsField, typeField, nameField, rawField = 1, 2, 8, 9
	return message{}.numbers(dimsField, dims).number(typeField, elementType).text(nameField, name).nested(rawField, message{raw})
}

func floatBytes(values []float32) []byte {
	raw := make([]byte, 0, 4*len(values))
	for _, value := range values {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(value))
	}
	return raw
}

// An attribute's value is an int, a float32 or a []int.
type attribute struct {
	name  string
	value any
}

func (a attribute) proto() message {
	const nameField, floatField, intField, intsField, typeField = 1, 2, 3, 8, 20
	const isFloat, isInt, isInts = 1, 2, 7
	switch m := (message{}).text(nameField, a.name); value := a.value.(type) {
	case float32:
		return append(m, protowire.AppendFixed32(protowire.AppendTag(nil, floatField, protowire.Fixed32Type), math.Float32bits(value))).number(typeField, isFloat)
	case int:
		return m.number(intField, value).number(typeField, isInt)
	case []int:
		return m.numbers(intsField, value).number(typeField, isInts)
	}
	panic(fmt.Sprintf("an attribute cannot be a %T", a.value))
}

func nodeProto(operator string, inputs []string, output string, attributes []attribute) message {
	const inputField, outputField, nameField, operatorField, attributeField = 1, 2, 3, 4, 5
	m := message{}.text(inputField, inputs...).text(outputField, output).text(nameField, output).text(operatorField, operator)
	for _, a := range attributes {
		m = m.nested(attributeField, a.proto())
	}
	return m
}

// anyNumber stands for the dimension that the caller chooses.
const anyNumber = -1

func valueInfoProto(name string, dims ...int) message {
	const nameField, typeField, tensorField, elementField, shapeField, dimField, valueField, paramField = 1, 2, 1, 1, 2, 1, 1, 2
	var shape message
	for _, dim := range dims {
		if dim == anyNumber {
			shape = shape.nested(dimField, message{}.text(paramField, "N"))
		} else {
			shape = shape.nested(dimField, message{}.number(valueField, dim))
		}
	}
	tensor := message{}.number(elementField, floatType).nested(shapeField, shape)
	return message{}.text(nameField, name).nested(typeField, message{}.nested(tensorField, tensor))
}

// The fields of a GraphProto.
const graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12

// The fields of a ModelProto, and of what it holds.
const (
	modelVersion, modelProducer, modelDoc, modelGraph, modelOpset, modelMetadata = 1, 2, 6, 7, 8, 14
	opsetVersion, entryKey, entryValue                                           = 2, 1, 2
)
