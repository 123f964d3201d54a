package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"
)

// A driver, and its connections, transactions, statements and rows. Every query has endless rows.
type nothing struct{}

func (n nothing) Connect(context.Context) (driver.Conn, error) { return &n, nil }
func (n nothing) Driver() driver.Driver                        { return nil }
func (n nothing) Prepare(string) (driver.Stmt, error)          { return n, nil }
func (n nothing) Begin() (driver.Tx, error)                    { return n, nil }
func (n nothing) Query([]driver.Value) (driver.Rows, error)    { return n, nil }
func (nothing) Exec([]driver.Value) (driver.Result, error)     { return nil, nil }
func (nothing) NumInput() int                                  { return 0 }
func (nothing) Columns() []string                              { return nil }
func (nothing) Next([]driver.Value) error                      { return nil }
func (nothing) Commit() error                                  { return nil }
func (nothing) Rollback() error                                { return nil }
func (nothing) Close() error                                   { return nil }

func openDatabase() *sql.DB {
	db := sql.OpenDB(nothing{})
	db.SetMaxOpenConns(count)
	return db
}

func inTransaction(db *sql.DB, use func()) {
	tx, _ := db.Begin()
	defer tx.Commit()
	use()
}

func nestedQueries() {
	db := openDatabase()
	repeat(count, func() {
		go inTransaction(db, func() {
			meet()
			db.QueryRow("").Scan() // needs a second connection
		})
	})
}

func openRows() {
	db := openDatabase()
	repeat(count, func() {
		go func() {
			db.Query("")
			gate.Done()
		}()
	})
	gate.Wait()
	db.Ping() // finds none left
}

func busyDatabase() {
	db := openDatabase()
	repeat(count, func() { go work() })
	repeat(3*count, func() {
		go func() {
			for {
				inTransaction(db, func() { time.Sleep(2 * time.Millisecond) })
			}
		}()
	})
}
