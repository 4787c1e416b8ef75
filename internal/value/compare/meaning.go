package compare

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"strconv"
)

// SameNumber reports whether a and b are numbers with the same value. Their types may differ.
func SameNumber(a, b reflect.Value) bool {
	if a.CanFloat() && b.CanFloat() && (a.Float() == b.Float() || math.IsNaN(a.Float()) && math.IsNaN(b.Float())) {
		return true
	}
	if a.CanInt() && b.CanInt() {
		return a.Int() == b.Int()
	}
	// JSON decodes most integers this way. A float64 is exact for those of up to 53 bits.
	if a.CanInt() && b.Kind() == reflect.Float64 && -1<<53 <= a.Int() && a.Int() <= 1<<53 {
		return float64(a.Int()) == b.Float()
	}
	for _, x := range readings(a) {
		for _, y := range readings(b) {
			if x.Cmp(y) == 0 {
				return true
			}
		}
	}
	return false
}

// readings returns the exact values that v may stand for, or none if v is not a finite number. A
// fraction also stands for the decimal that it prints as, so that 0.1 is the same in a float32, a
// float64 and a json.Number.
func readings(v reflect.Value) []*big.Rat {
	switch {
	case v.CanInt():
		return []*big.Rat{new(big.Rat).SetInt64(v.Int())}
	case v.CanUint():
		return []*big.Rat{new(big.Rat).SetUint64(v.Uint())}
	case v.CanFloat():
		exact := new(big.Rat).SetFloat64(v.Float())
		if exact == nil {
			return nil
		}
		// A float64 that replaces an integer must be exactly that integer.
		if v.Kind() == reflect.Float64 && exact.IsInt() && math.Abs(v.Float()) <= math.MaxUint64 {
			return []*big.Rat{exact}
		}
		return append(parseDecimal(strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits())), exact)
	case v.Type() == reflect.TypeFor[json.Number]():
		return parseDecimal(v.String())
	}
	return nil
}

func parseDecimal(text string) []*big.Rat {
	// An exponent beyond a float64's would cost time and memory to expand.
	rounded, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil
	}
	mantissa, _, _ := bytes.Cut(bytes.ToLower([]byte(text)), []byte("e"))
	if rounded == 0 && bytes.ContainsAny(mantissa, "123456789") {
		return nil
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok {
		return nil
	}
	return []*big.Rat{exact}
}

// sameJSON reports whether two texts differ only in spacing, escapes and the order
// of keys.
func sameJSON(a, b []byte) bool {
	x, okA := ParseJSON(a)
	y, okB := ParseJSON(b)
	return okA && okB && reflect.DeepEqual(x, y)
}

// ParseJSON decodes text with exact numbers. An empty text stands for null, which is how
// encoding/json writes it.
func ParseJSON(text []byte) (value any, ok bool) {
	if len(text) == 0 {
		return nil, true
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	rest := bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n")
	return value, err == nil && len(rest) == 0
}
