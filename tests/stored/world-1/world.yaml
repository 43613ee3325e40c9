# Learned from the recordings, and yours to correct. docs/world.md explains every key.
format: 1
domain: mcp
recordings: recordings-5e1c1fcc5ca3.parquet
state: state-46c79468dd05.json
tools:
  alpha:
    effect: read
    arguments: [book_id]
    records:
      book: books[args.book_id]
    shows:
      book:
        collection: books
    fails:
    - when: missing(book)
      reply: "f'Error: no such book {args.book_id}'"
      example: 'Error: no such book B-900'
    reply: book
    style: json
    reply_schema:
      type: object
      properties:
        book_id:
          type: string
        title:
          type: string
        state:
          type: string
        note:
          type: 'null'
        member_id:
          type: string
        rating:
          type: number
      required: [book_id, title, state, note, member_id, rating]
    inferred: true
    input_schema:
      type: object
      properties:
        book_id:
          type: string
      required: [book_id]
  bravo:
    effect: read
    arguments: [member_id]
    records:
      member: members[args.member_id]
    shows:
      member:
        collection: members
    doubts: [missing(member)]
    reply: member
    style: json
    reply_schema:
      type: object
      properties:
        member_id:
          type: string
        name:
          type: string
        books:
          type: array
          items:
            type: string
        fees:
          type: number
      required: [member_id, name, books, fees]
    inferred: true
    input_schema:
      type: object
      properties:
        member_id:
          type: string
      required: [member_id]
  charlie:
    effect: write
    arguments: [book_id, note]
    records:
      book: books[args.book_id]
      member: members[book.member_id]
    shows:
      book:
        collection: books
    fails:
    - when: book.state == 'lent'
      reply: "'Error: that book is already lent'"
      example: 'Error: that book is already lent'
    doubts:
    - missing(book)
    - book.state not in ['shelved']
    changes:
    - collection: books
      record: book
      set:
        state: "'lent'"
        note: args.note
    - collection: members
      record: member
      set:
        fees: round(member.fees + 1.25, 2)
    reply: after.book
    spares_unless_linked: [alpha, bravo, charlie, delta, echo]
    style: json
    reply_schema:
      type: object
      properties:
        book_id:
          type: string
        title:
          type: string
        state:
          type: string
        note:
          type: string
        member_id:
          type: string
        rating:
          type: number
      required: [book_id, title, state, note, member_id, rating]
    inferred: true
    input_schema:
      type: object
      properties:
        book_id:
          type: string
        note:
          type: string
      required: [book_id, note]
  delta:
    effect: write
    arguments: [book_id]
    records:
      book: books[args.book_id]
      member: members[book.member_id]
    shows:
      book:
        collection: books
    doubts:
    - missing(book)
    - book.state not in ['lent']
    changes:
    - collection: books
      record: book
      set:
        state: "'shelved'"
    - collection: members
      record: member
      forget: [books, fees]
    reply: after.book
    spares_unless_linked: [alpha, bravo, charlie, delta, echo]
    style: json
    reply_schema:
      type: object
      properties:
        book_id:
          type: string
        title:
          type: string
        state:
          type: string
        note:
          type: string
        member_id:
          type: string
        rating:
          type: number
      required: [book_id, title, state, note, member_id, rating]
    inferred: true
    input_schema:
      type: object
      properties:
        book_id:
          type: string
      required: [book_id]
  echo:
    effect: write
    arguments: [book_id]
    records:
      book: books[args.book_id]
      member: members[book.member_id]
    shows:
      book:
        collection: books
    doubts:
    - missing(book)
    - book.state not in ['shelved']
    changes:
    - collection: books
      record: book
      forget: [rating]
    - collection: members
      record: member
      forget: [books, fees]
    reply: after.book
    spares_unless_linked: [alpha, bravo, charlie, delta, echo]
    style: json
    reply_schema:
      type: object
      properties:
        book_id:
          type: string
        title:
          type: string
        state:
          type: string
        note:
          type: string
        member_id:
          type: string
        rating:
          type: number
      required: [book_id, title, state, note, member_id, rating]
    inferred: true
    input_schema:
      type: object
      properties:
        book_id:
          type: string
      required: [book_id]
collections:
  books:
    key: [book_id]
    fields:
      book_id: string
      title: string
      state: string
      note: null|string
      member_id: string
      rating: number
    links:
      member_id:
        to: members
  members:
    key: [member_id]
    fields:
      member_id: string
      name: string
      books: array
      fees: number
    links:
      books:
        to: books
        back: member_id
