package bpe

import (
	"regexp"
	"unicode"
	"unicode/utf8"
)

// space is Unicode's White_Space, where package regexp's \s is ASCII's.
const space = `\t-\r\x{85}\p{Z}`

var word = regexp.MustCompile(`^(?:'(?:[stmd]|re|ve|ll)| ?\pL+| ?\pN+| ?[^\pL\pN` + space + `]+|[` + space + `]+)`)

// wordLen is the length of the first stretch of text within which tokens may merge.
func wordLen(text string) int {
	n := len(word.FindString(text))
	// A run of spaces leaves its last to the word that follows. GPT-2's pattern says so with a look-ahead.
	if last, size := utf8.DecodeLastRuneInString(text[:n]); unicode.IsSpace(last) && n < len(text) && n > size {
		return n - size
	}
	return n
}
