package cloud

import (
	"slices"
	"strings"
	"sync"
)

// ConsoleLogs keeps what this process has read of the boot logs, for a cloud with [Wording.ConsoleReadOnce]. The zero value is ready for use.
type ConsoleLogs struct {
	mu   sync.Mutex
	logs map[string]consoleLog
}

type consoleLog struct{ text, lastRead string }

// Read is [Console.Console]. The function gives what is new since its last call, or else the whole log again.
func (c *ConsoleLogs) Read(serverID string, lines int, read func() (string, error)) (string, error) {
	const longest = 1 << 20
	// The lock is held across the read, so that two reads are added in their order.
	c.mu.Lock()
	defer c.mu.Unlock()
	text, err := read()
	if err != nil {
		return "", err
	}
	if c.logs == nil {
		c.logs = map[string]consoleLog{}
	}
	log := c.logs[serverID]
	if text != "" {
		log.text += strings.TrimPrefix(text, log.lastRead)
		log.text = log.text[max(0, len(log.text)-longest):]
		log.lastRead = text
		c.logs[serverID] = log
	}
	all := slices.Collect(strings.Lines(strings.ReplaceAll(log.text, "\r", "")))
	if lines > 0 {
		all = all[max(0, len(all)-lines):]
	}
	return strings.Join(all, ""), nil
}
