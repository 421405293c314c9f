-- Training for SQLite: a shop. Loads tables, keeps indexes and triggers up to date, and reports on sales.
.open :memory:
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT, spent REAL DEFAULT 0);
CREATE TABLE product(id INTEGER PRIMARY KEY, title TEXT UNIQUE, price REAL, stock INTEGER CHECK(stock > -9999));
CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INTEGER, product INTEGER, quantity INTEGER, day TEXT);
CREATE INDEX sale_by_customer ON sale(customer, day);
CREATE TRIGGER sold AFTER INSERT ON sale BEGIN
    UPDATE product SET stock = stock - new.quantity WHERE id = new.product;
END;

BEGIN;
INSERT INTO customer(name, city)
    SELECT printf('customer %x', value * 2654435761 % 1000003), 'city ' || (value * value % 61)
    FROM generate_series(1, 2500);
INSERT INTO product
    SELECT value, 'item-' || (value * 7919 % 10007), value * 37 % 500 / 4.0 + 1, 500
    FROM generate_series(1, 1200);
INSERT INTO sale(customer, product, quantity, day)
    SELECT value * 48271 % 2500 + 1, value * value % 1193 + 1, value % 7 + 1,
           date('2021-01-01', '+' || (value * 31 % 700) || ' days')
    FROM generate_series(1, 12000);
COMMIT;
CREATE INDEX sale_by_product ON sale(product);

SELECT city, count(*), round(sum(quantity * price), 2) AS revenue
    FROM sale JOIN customer ON customer.id = customer JOIN product ON product.id = product
    GROUP BY city ORDER BY revenue DESC, city LIMIT 3;
SELECT substr(day, 1, 7) AS month, count(DISTINCT customer), avg(quantity)
    FROM sale GROUP BY month HAVING count(*) > 10 ORDER BY 2 DESC, 1 LIMIT 3;
SELECT count(*) FROM customer
    WHERE name LIKE '%a%' AND EXISTS(SELECT 1 FROM sale WHERE customer = customer.id AND day > '2022-10');
SELECT title FROM product LEFT JOIN sale ON product = product.id
    WHERE sale.id IS NULL ORDER BY upper(title) LIMIT 3;
SELECT sum(CASE WHEN quantity > 4 THEN 1 ELSE -1 END) FROM sale
    WHERE product IN (SELECT id FROM product WHERE price BETWEEN 20 AND 90);

BEGIN;
UPDATE customer SET spent = (SELECT total(quantity * price) FROM sale JOIN product ON product.id = product
                             WHERE customer = customer.id);
UPDATE sale SET day = replace(day, '2021', '2023') WHERE id % 5 = 0;
DELETE FROM sale WHERE quantity = 3;
COMMIT;
SELECT name, round(spent, 2) FROM customer ORDER BY spent DESC, id LIMIT 3;
SELECT count(*), max(day), (SELECT sum(stock) FROM product) FROM sale;
