// Package ent has the entities that ent v0.14.6 generates for a User with Pets. The
// 4,800 lines of their client are left out: they add no stored field, and need Atlas.
package ent

import (
	"time"

	"entgo.io/ent/dialect"
	"entgo.io/ent/dialect/sql"
)

// User is the entity of the User schema, whose password is marked Sensitive.
type User struct {
	config       `json:"-"`
	ID           int       `json:"id,omitempty"`
	Name         string    `json:"name,omitempty"`
	Password     string    `json:"-"`
	CreatedAt    time.Time `json:"created_at,omitempty"`
	Edges        UserEdges `json:"edges"`
	selectValues sql.SelectValues
}

// UserEdges holds the entities that were loaded with a User.
type UserEdges struct {
	Pets        []*Pet `json:"pets,omitempty"`
	loadedTypes [1]bool
}

// Pet is the entity of the Pet schema.
type Pet struct {
	config       `json:"-"`
	ID           int    `json:"id,omitempty"`
	Name         string `json:"name,omitempty"`
	user_pets    *int   //nolint:revive // ent names it so.
	selectValues sql.SelectValues
}

type config struct {
	driver dialect.Driver
	log    func(...any)
}

// QueryAnn returns a User with all that a query with WithPets fills in.
func QueryAnn() *User {
	c := config{driver: &sql.Driver{}, log: func(...any) {}}
	selected := sql.SelectValues{"rank": 1}
	pet := &Pet{config: c, ID: 1, Name: "Rex", user_pets: new(7), selectValues: selected}
	return &User{
		config: c, ID: 7, Name: "Ann", Password: "secret", CreatedAt: time.Now(),
		Edges: UserEdges{Pets: []*Pet{pet}, loadedTypes: [1]bool{true}}, selectValues: selected,
	}
}
